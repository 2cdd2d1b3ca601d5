#include "engine/mlx/module/cpu_math.h"

#include <mlx/ops.h>
#include <mlx/primitives.h>

#include <algorithm>
#include <cmath>

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "engine/mlx/module/cpu_tasks.h"

namespace sterling::mlx {
namespace {

using Formula = float (*)(float, float);

class Map : public mx::UnaryPrimitive {
 public:
  Map(Formula function, mx::Stream stream) : UnaryPrimitive(stream), function_(function) {}

  const char* name() const override { return "Map"; }

  void eval_cpu(const Arrays& inputs, mx::array& output) override {
    output.set_data(mx::allocator::malloc(output.nbytes()));
    enqueue_on_cpu(stream(),
                   [function = function_, x = inputs.front().data<float>(),
                    y = inputs.back().data<float>(), to = output.data<float>(),
                    size = output.size()] { std::transform(x, x + size, y, to, function); });
  }

  void eval_gpu(const Arrays& /*inputs*/, mx::array& /*output*/) override {
    throw std::logic_error("a function of the C library cannot run on the GPU");
  }

 private:
  Formula function_;
};

Formula formula_of(ir::Prim prim) {
  // clang-format off
  switch (prim) {
    case ir::Prim::exp: return [](float x, float) { return std::exp(x); };
    // A denormal equals zero here, as it does on Metal.
    case ir::Prim::log: return [](float x, float) { return x == 0 ? -HUGE_VALF : std::log(x); };
    case ir::Prim::sin: return [](float x, float) { return std::sin(x); };
    case ir::Prim::cos: return [](float x, float) { return std::cos(x); };
    case ir::Prim::erf: return [](float x, float) { return std::erf(x); };
    case ir::Prim::rem: return [](float x, float y) { return std::fmod(x, y); };
    default: return nullptr;
  }
  // clang-format on
}

}  // namespace

std::optional<mx::array> accurate_on_cpu(ir::Prim prim, const Arrays& operands, mx::Stream stream) {
  const Formula formula = formula_of(prim);
  if (formula == nullptr || operands[0].dtype() != mx::float32) return std::nullopt;
  Arrays dense;
  for (const mx::array& operand : operands) dense.push_back(mx::contiguous(operand, false, stream));
  return mx::array(operands[0].shape(), mx::float32, std::make_shared<Map>(formula, stream), dense);
}

void flush_denormals_on(mx::Stream stream) {
  enqueue_on_cpu(stream, [] {
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
    constexpr uint64_t kFlushToZero = 1 << 24;
    uint64_t control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    asm volatile("msr fpcr, %0" : : "r"(control | kFlushToZero));
#endif
  });
}

}  // namespace sterling::mlx
