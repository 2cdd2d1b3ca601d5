#include "kernel_cases.h"

#include "ir/tensor_ops.h"

namespace sterling {
namespace {

using ir::Builder;
using ir::Combiner;
using ir::Tensor;
using ir::Tensors;

Tensor floats(Builder& builder, const Shape& shape) { return builder.input({DType::f32, shape}); }

void add_matmuls(std::vector<Case>& cases, DType dtype) {
  for (const Ints& size : {Ints{4096, 4096, 4096},
                           {6272, 768, 3072},
                           {2048, 50257, 768},
                           {1024, 1024, 1024},
                           {128, 784, 512},
                           {32, 2048, 1000}}) {
    for (const std::string layout : {"nn", "nt", "tn"}) {
      const auto operand = [=](Builder& builder, char kind, int64_t rows, int64_t columns) {
        return kind == 'n' ? builder.input({dtype, {rows, columns}})
                           : transpose(builder.input({dtype, {columns, rows}}), {1, 0});
      };
      cases.push_back({formatted("{} matmul {} {}", dtype, layout, size),
                       2.0 * static_cast<double>(size.product()), [=](Builder& builder) {
                         const Tensor a = operand(builder, layout[0], size[0], size[1]);
                         return Tensors{matmul(a, operand(builder, layout[1], size[1], size[2]))};
                       }});
    }
  }
}

struct Layer {
  int64_t side, inputs, outputs, taps, stride, groups = 1;
};

// Half types get the larger batch that they are used with.
void add_convolutions(std::vector<Case>& cases, const Layer& layer, DType dtype) {
  const auto both = [](int64_t value) { return Ints{value, value}; };
  const Ints padding = both(layer.taps / 2);
  const ir::Window window{both(layer.taps), both(layer.stride), both(1), padding,
                          padding,          layer.groups};
  const Type x{dtype, {is_half(dtype) ? 128 : 32, layer.side, layer.side, layer.inputs}};
  const Type filter{dtype, window.size + Ints{layer.inputs / layer.groups, layer.outputs}};
  const Type y{dtype, windowed_shape(x.shape, window, layer.outputs)};
  const bool is_depthwise = layer.groups == layer.inputs;
  const double flops =
      is_depthwise ? 0 : 2.0 * static_cast<double>(y.shape.first(3).product() * filter.elements());
  const auto add = [&](std::string_view kind, const std::function<Tensor(Builder&)>& build) {
    cases.push_back({formatted("{} {}{} {} by {} /{}", dtype, is_depthwise ? "depthwise " : "",
                               kind, x.shape, filter.shape, layer.stride),
                     flops, [=](Builder& builder) { return Tensors{build(builder)}; }});
  };
  add("conv", [=](Builder& b) { return conv(b.input(x), b.input(filter), window); });
  add("conv_input_grad",
      [=](Builder& b) { return conv_input_grad(x.shape, b.input(filter), b.input(y), window); });
  add("conv_filter_grad",
      [=](Builder& b) { return conv_filter_grad(b.input(x), filter.shape, b.input(y), window); });
}

void add_memory_bound(std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, const Shape& shape,
                       const std::function<Tensor(const Tensor&)>& function) {
    cases.push_back({formatted("{} {}", name, shape), 0,
                     [=](Builder& builder) { return Tensors{function(floats(builder, shape))}; }});
  };
  const Shape large = {8192, 8192};
  const Shape image = {32, 112, 112, 64};
  const ir::Window pool{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  add("negate", large, [](const Tensor& x) { return -x; });
  add("negate", {8191, 8191}, [](const Tensor& x) { return -x; });
  add("negate", {16}, [](const Tensor& x) { return -x; });
  add("tanh", large, [](const Tensor& x) { return unary(ir::Prim::tanh, x); });
  add("bias", image, [](const Tensor& x) { return x + floats(x.builder(), {x.dim(-1)}); });
  add("transpose", large, [](const Tensor& x) { return transpose(x, {1, 0}); });
  add("sum all", large, [](const Tensor& x) { return reduce_all(Combiner::sum, x); });
  for (const Shape& shape : {large, Shape{401408, 64}, {100352, 256}, {6272, 1024}, {1568, 512}}) {
    add("sum rows", shape, [](const Tensor& x) { return reduce(Combiner::sum, x, {1}); });
    add("sum columns", shape, [](const Tensor& x) { return reduce(Combiner::sum, x, {0}); });
  }
  for (const Shape& shape : {large, Shape{1, 1 << 26}, {262144, 256}}) {
    add("cumsum rows", shape, [](const Tensor& x) { return scan(Combiner::sum, x, 1); });
  }
  add("cumsum columns", large, [](const Tensor& x) { return scan(Combiner::sum, x, 0); });
  add("max_pool", image, [=](const Tensor& x) { return max_pool(x, pool); });
  add("max_pool_grad", image, [=](const Tensor& x) {
    return max_pool_grad(x, floats(x.builder(), windowed_shape(image, pool, x.dim(-1))), pool);
  });
}

}  // namespace

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (DType dtype : {DType::f32, DType::f16, DType::bf16}) add_matmuls(cases, dtype);
  // ResNet-50's kinds of layer, three of MobileNet's, the first of ConvNeXt's and of ResNeXt's, and
  // the last of a diffusion model.
  for (const Layer& layer : {Layer{224, 3, 64, 7, 2},
                             {56, 64, 64, 3, 1},
                             {56, 64, 256, 1, 1},
                             {56, 256, 64, 1, 1},
                             {56, 256, 512, 1, 2},
                             {28, 128, 128, 3, 1},
                             {28, 128, 512, 1, 1},
                             {14, 256, 256, 3, 1},
                             {14, 1024, 256, 1, 1},
                             {7, 512, 512, 3, 1},
                             {7, 512, 2048, 1, 1},
                             {56, 72, 72, 3, 2, 72},
                             {56, 144, 144, 3, 1, 144},
                             {14, 240, 240, 5, 1, 240},
                             {56, 96, 96, 7, 1, 96},
                             {56, 128, 128, 3, 1, 32},
                             {64, 128, 4, 3, 1}}) {
    for (DType dtype : {DType::f32, DType::f16}) add_convolutions(cases, layer, dtype);
  }
  add_memory_bound(cases);
  return cases;
}

}  // namespace sterling
