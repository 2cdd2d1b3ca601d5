#pragma once

#include <map>
#include <utility>

#include "compiler/kernel_ir/elementwise.h"
#include "compiler/plan/plan.h"

namespace sterling::compiler {

struct Array {
  BufferId buffer;
  DType dtype;
  // Whether it starts at a multiple of four elements. A loop's rows may not.
  bool is_aligned = true;
};

// Division by a number that is known when the kernel is planned, as a multiplication. Dividends
// must be below 2^31.
struct Divisor {
  Scalar number;
  Scalar multiplier;
  Scalar shift;

  Scalar quotient(Scalar x) const { return (multiply_high(x, multiplier) + x) >> shift; }
  Scalar remainder(Scalar x) const { return x - quotient(x) * number; }
};

// Records a kernel together with the arguments of one dispatch. Sizes are arguments and not
// constants, so that one pipeline serves many shapes.
class Kernel : public KernelBuilder {
 public:
  // Where a generator's code finds its workgroup, its sizes and its arrays. That is the dispatch,
  // unless the code is part of a fused loop.
  class Environment {
   public:
    virtual ~Environment() = default;
    virtual Scalar group() = 0;
    virtual Scalar uniform(uint32_t word) = 0;
    virtual Scalars read(const Array& array, Scalar index, int width) = 0;
    virtual void write(const Array& array, Scalar index, const Scalars& values) = 0;
  };

  explicit Kernel(const Capabilities& device);

  // Records `body` in another environment than the dispatch.
  void within(Environment& environment, const std::function<void()>& body);
  Environment& dispatch() { return dispatch_; }

  const Capabilities& device() const { return device_; }
  Scalar thread() { return given(Op::thread_id); }
  Scalar group() { return environment_->group(); }

  // A uint32. Negative numbers wrap, which sums undo.
  Scalar uniform(int64_t number) { return environment_->uniform(static_cast<uint32_t>(number)); }
  Scalar uniform(const Literal& scalar);
  Divisor divisor(int64_t number);

  Scalars read(const Array& array, Scalar index, int width) {
    return environment_->read(array, index, width);
  }
  Scalar read(const Array& array, Scalar index) { return read(array, index, 1)[0]; }
  void write(const Array& array, Scalar index, const Scalars& values) {
    environment_->write(array, index, values);
  }

  // Throws Unsupported if the device cannot run it.
  HashedKernel code(uint32_t threads) const;
  const std::vector<uint32_t>& arguments() const { return arguments_; }
  const std::vector<Dispatch::Binding>& bindings() const { return bindings_; }

 private:
  // Sizes are arguments, and arrays are buffers in device memory.
  class DispatchEnvironment : public Environment {
   public:
    explicit DispatchEnvironment(Kernel& kernel) : kernel_(kernel) {}
    Scalar group() override;
    Scalar uniform(uint32_t word) override { return kernel_.add_argument(word); }
    Scalars read(const Array& array, Scalar index, int width) override;
    void write(const Array& array, Scalar index, const Scalars& values) override;

   private:
    Kernel& kernel_;
  };

  // Aligns the words to their number, and returns the place of the first.
  uint32_t add_words(std::initializer_list<uint32_t> words);
  Scalar add_argument(uint32_t word);
  Scalar uniform64(uint64_t bits);
  ValueId bind(BufferId id, bool is_written);

  const Capabilities& device_;
  DispatchEnvironment dispatch_{*this};
  Environment* environment_ = &dispatch_;
  std::vector<uint32_t> arguments_;
  std::vector<Dispatch::Binding> bindings_;
  std::map<BufferId, ValueId> buffers_;
};

// Takes a number's digits one by one, from the fastest.
class DigitReader {
 public:
  DigitReader(Kernel& kernel, Scalar number) : kernel_(kernel), rest_(number) {}

  Scalar next(int64_t extent) {
    const Divisor divisor = kernel_.divisor(extent);
    return divisor.remainder(std::exchange(rest_, divisor.quotient(rest_)));
  }
  Scalar rest() const { return rest_; }

 private:
  Kernel& kernel_;
  Scalar rest_;
};

// Indices are 32 bits wide; throws Unsupported if `count` elements need more.
void require_indexable(int64_t count);

}  // namespace sterling::compiler
