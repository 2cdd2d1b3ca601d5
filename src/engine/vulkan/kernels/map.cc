#include "engine/vulkan/kernels/map.h"

namespace sterling::vulkan {

void plan_map(Planner& planner, std::string name, int64_t count, const Affine& index,
              const std::function<Refs(Formula&)>& results, const Sink& sink) {
  const int width = lanes_for(count);
  planner.launch_each(std::move(name), count / width, [&](Kernel& kernel, Value thread) {
    Formula formula(kernel, {count}, 0, width);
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

void plan_concat(Planner& planner, const std::vector<Part>& parts, int axis, const Shape& shape,
                 const Sink& sink) {
  const Ints strides = row_major_strides(shape);
  int64_t start = 0;
  for (const Part& part : parts) {
    const int64_t count = part.shape.product();
    const auto results = [&](Formula& formula) {
      return Refs{part.source(formula, Affine::count(0, count), {})};
    };
    const Affine index = dot(digits(0, part.shape), strides) + start * strides[axis];
    plan_map(planner, "concat", count, index, results, sink);
    start += part.shape[axis];
  }
}

}  // namespace sterling::vulkan
