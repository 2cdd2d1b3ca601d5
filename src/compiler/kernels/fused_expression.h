// The element-wise work that is fused into a kernel, for one position of the kernel's groups, or
// for four neighbouring positions of one group (its *lanes*).
//
// A FusedExpression is built once, which fixes the kernel's arguments. The kernel then makes an
// Instance of it for each position that a thread handles, and the Instance records the code. A tile
// of a matrix product, for example, has one expression for its epilogue and sixteen instances of
// it.
#pragma once

#include <map>

#include "compiler/indexing/affine.h"
#include "compiler/plan/planner.h"

namespace sterling::compiler {

inline constexpr int kLanes = 4;
inline int lanes_for(int64_t count) { return count % kLanes == 0 ? kLanes : 1; }

// A value of an expression. A *guard* is a bool that says whether a position lies inside its
// tensor. Where it is false, nothing is stored or read out of bounds, and values are arbitrary. A
// default Ref is the guard that always holds.
struct Ref {
  int step = -1;
  bool varies = false;  // between lanes

  explicit operator bool() const { return step >= 0; }
};
using Refs = std::vector<Ref>;

class Instance;

class FusedExpression {
 public:
  // The count of `lane_group` must be a multiple of `width` in every instance. A general expression
  // has `general_terms`: it takes no shortcuts, and each index has at least so many terms of each
  // group.
  FusedExpression(Kernel& kernel, const Ints& group_sizes, int lane_group = 0, int width = 1,
                  Ints general_terms = {});
  FusedExpression(const FusedExpression&) = delete;
  FusedExpression& operator=(const FusedExpression&) = delete;

  Kernel& kernel() const { return kernel_; }

  // A value that each instance is given.
  Ref parameter();
  Ref constant(Scalar value);
  Ref map(const Refs& operands, std::function<Scalar(const Scalars&)> function);
  Ref choose(Ref guard, Ref if_true, Ref if_false);

  Ref value_of(const Affine& affine);
  // Makes a new group whose count is `value`, a uint32 below `size`.
  Affine as_count(Ref value, int64_t size);
  Coordinates coordinates(const Affine& index, const Shape& shape);

  // A guard that holds where `guard` does and the count or the access is in bounds.
  Ref inside(int group, Ref guard = {});
  Ref inside(const Access& access, Ref guard);

  int load_count() const { return static_cast<int>(loads_.size()); }
  Ref load(const Array& array, const Affine& index, Ref guard);
  void store(const Array& array, const Affine& index, Ref guard, Ref value);

  // What `make` returned when first called for this key, index and guard.
  Ref remember(int key, const Affine& index, Ref guard, const std::function<Ref()>& make);

 private:
  friend class Instance;

  struct Group {
    Ref count;
    int64_t size;
    bool is_consecutive;  // its lanes count up from a multiple of four
  };
  struct Store {
    Array array;
    Ref index;
    Ref guard;
    Ref value;
    bool is_vector;
  };

  Ref add(bool varies, std::function<Scalars(Instance&)> emit);
  Ref first_lane(Ref value);
  Ref both(Ref a, Ref b);
  Ref below(Ref value, bool is_consecutive, int64_t limit);
  Ref value_of(const Digit& digit);
  Ref sum_of(const Affine& affine, const Ints& least_terms);
  bool is_general() const { return !general_terms_.empty(); }
  bool varies(const Digit& digit) const;
  bool is_consecutive(const Digit& digit) const;
  bool is_consecutive(const Affine& affine) const;

  Kernel& kernel_;
  int width_;
  Ints general_terms_;
  std::vector<std::function<Scalars(Instance&)>> steps_;
  std::vector<Group> groups_;
  size_t base_groups_;
  Refs parameters_;
  Refs loads_;
  std::vector<Store> stores_;
  std::map<Digit, Ref> digits_;
  std::map<Affine, Ref> affines_;
  std::map<std::tuple<int, int, Affine>, Ref> remembered_;
};

class Instance {
 public:
  // One count for each group, and the lanes of each parameter.
  Instance(const FusedExpression& expression, const Scalars& counts,
           const std::vector<Scalars>& parameters = {});

  Scalar lane(Ref ref, int lane);
  Scalars lanes(Ref ref);
  // Emits the loads alone, so that other work can hide their latency.
  void start_loads();
  // Nothing is stored where `condition` is false.
  void run_stores(std::optional<Scalar> condition = std::nullopt);

 private:
  const FusedExpression& expression_;
  std::vector<Scalars> values_;
};

// Instances that all issue their loads before the first of them stores, which hides the latency.
struct StartedInstances {
  // An instance stores only where its condition holds.
  std::vector<std::pair<Instance, std::optional<Scalar>>> instances;

  void add(const FusedExpression& expression, const Scalars& counts,
           std::optional<Scalar> condition = std::nullopt,
           const std::vector<Scalars>& parameters = {}) {
    instances.emplace_back(Instance(expression, counts, parameters), condition).first.start_loads();
  }
  void run_stores() {
    for (auto& [instance, condition] : instances) instance.run_stores(condition);
  }
};

// Reads a tensor's element by number.
using Source = std::function<Ref(FusedExpression&, const Affine& index, Ref guard)>;
// Takes a kernel's results for one element. Sums are not yet narrowed to their type.
using Sink =
    std::function<void(FusedExpression&, const Refs& results, const Affine& index, Ref guard)>;

Source source_of(const Array& array);
// The first result goes to the first array, and so on.
Sink sink_of(const std::vector<Array>& arrays);
// Gives `otherwise` where the access or the guard fails.
Ref read_or(FusedExpression& expression, const Source& source, const Access& access, Ref guard,
            const Literal& otherwise);

}  // namespace sterling::compiler
