#include "engine/vulkan/kernels/map.h"

#include "engine/vulkan/kernels/anchors.h"

namespace sterling::vulkan {

void plan_map(Planner& planner, std::string name, int64_t count, const Affine& index,
              const std::function<Refs(Formula&)>& results, const Sink& sink) {
  const bool is_general = planner.generalises(count);
  const int width = is_general ? 1 : lanes_for(count);
  planner.launch_each(std::move(name), count / width, [&](Kernel& kernel, Value thread) {
    Formula formula(kernel, {count}, 0, width, is_general ? Ints{0} : Ints());
    sink(formula, results(formula), index, {});
    Frame(formula, {thread * width}).run_stores();
  });
}

void plan_fill(Planner& planner, const Literal& scalar, int64_t count, const Sink& sink) {
  const auto results = [&](Formula& formula) {
    return Refs{formula.constant(constant_of(formula.kernel(), scalar))};
  };
  plan_map(planner, "fill", count, Affine::count(0, count), results, sink);
}

void plan_concat(const Anchor& anchor) {
  const int axis = anchor.node.as<ir::Index>().value;
  const Ints strides = row_major_strides(anchor.shape());
  int64_t start = 0;
  for (int part = 0; part < static_cast<int>(anchor.node.operands.size()); ++part) {
    const Shape& shape = anchor.shape(part);
    const auto results = [&](Formula& formula) {
      return Refs{anchor.source(part)(formula, Affine::count(0, shape.product()), {})};
    };
    const Affine index = dot(digits(0, shape), strides) + start * strides[axis];
    plan_map(anchor.planner, "concat", shape.product(), index, results, anchor.sink);
    start += shape[axis];
  }
}

}  // namespace sterling::vulkan
