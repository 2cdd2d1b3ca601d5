#include "engine/mlx/module/cpu_math.h"

#include <mlx/backend/cpu/encoder.h>
#include <mlx/ops.h>
#include <mlx/primitives.h>

#include <algorithm>

namespace sterling::mlx {
namespace {

class Map : public mx::UnaryPrimitive {
 public:
  Map(float (*function)(float), mx::Stream stream) : UnaryPrimitive(stream), function_(function) {}

  const char* name() const override { return "Map"; }

  void eval_cpu(const Arrays& inputs, mx::array& output) override {
    output.set_data(mx::allocator::malloc(output.nbytes()));
    mx::cpu::get_command_encoder(stream()).dispatch(
        [function = function_, from = inputs[0].data<float>(), to = output.data<float>(),
         size = output.size()] { std::transform(from, from + size, to, function); });
  }

  void eval_gpu(const Arrays& /*inputs*/, mx::array& /*output*/) override {
    throw std::logic_error("a function of the C library cannot run on the GPU");
  }

 private:
  float (*function_)(float);
};

}  // namespace

mx::array mapped_on_cpu(float (*function)(float), const mx::array& x, mx::Stream stream) {
  return {x.shape(), mx::float32, std::make_shared<Map>(function, stream),
          Arrays{mx::contiguous(x, false, stream)}};
}

}  // namespace sterling::mlx
