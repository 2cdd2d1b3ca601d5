#include "conformance/fixture.h"

namespace sterling::testing {
namespace {

using ir::Tensor;
using ir::Window;

struct Convolution {
  Shape x;
  int64_t outputs;
  Window window;  // size, stride, dilation, low and high padding, groups
};

Window square(int64_t size, int64_t stride, int64_t low, int64_t high, int64_t groups = 1) {
  return {{size, size}, {stride, stride}, {1, 1}, {low, low}, {high, high}, groups};
}

// The convolution and both of its gradients.
Sample sample_of(const Convolution& convolution, DType dtype) {
  const auto& [shape, outputs, window] = convolution;
  SampleBuilder sample;
  Random random(shape.product());
  const auto input = [&](const Shape& of) {
    return sample.input(random.literal({dtype, of}, Data::ordinary));
  };
  const Tensor x = input(shape);
  const Tensor filter = input(window.size + Ints{shape.back() / window.groups, outputs});
  const Tensor dy = input(windowed_shape(shape, window, outputs));
  return sample.finish({conv(x, filter, window), conv_input_grad(shape, filter, dy, window),
                        conv_filter_grad(x, filter.shape(), dy, window)});
}

const std::vector<Convolution> kDense = {
    {{2, 11, 3}, 5, {{3}, {1}, {1}, {1}, {1}}},
    {{3, 20, 8}, 4, {{4}, {3}, {2}, {6}, {0}}},
    {{2, 7, 9, 3}, 5, square(3, 1, 1, 1)},
    {{2, 8, 8, 16}, 32, square(3, 1, 1, 1)},
    {{1, 6, 6, 64}, 64, square(3, 1, 0, 0)},
    {{2, 8, 8, 8}, 12, square(3, 2, 0, 1)},
    {{2, 9, 10, 4}, 8, square(4, 2, 1, 2)},
    {{1, 17, 17, 3}, 16, square(7, 2, 3, 3)},
    {{2, 6, 6, 32}, 128, square(1, 1, 0, 0)},
    {{2, 8, 7, 12}, 8, square(1, 2, 0, 0)},
    {{1, 12, 11, 2}, 3, square(2, 3, 0, 0)},
    {{1, 3, 4, 2}, 3, square(2, 1, 3, 4)},
    {{2, 2, 2, 4}, 1, square(5, 1, 2, 2)},
    {{8, 40, 40, 1}, 4, square(3, 1, 1, 1)},
    {{2, 11, 12, 5}, 7, {{3, 2}, {1, 1}, {2, 3}, {2, 1}, {2, 2}}},
    {{2, 13, 12, 4}, 4, {{3, 2}, {2, 3}, {2, 2}, {0, 2}, {3, 0}}},
    {{2, 5, 6, 7, 3}, 4, {{2, 3, 3}, {1, 2, 1}, {2, 1, 1}, {1, 0, 1}, {1, 1, 1}}},
    {{1, 4, 4, 4, 8}, 8, {{3, 3, 3}, {2, 2, 2}, {1, 1, 1}, {0, 0, 0}, {1, 1, 1}}},
};

const std::vector<Convolution> kGrouped = {
    {{2, 9, 6}, 6, {{2}, {1}, {1}, {0}, {1}, 6}},
    {{2, 9, 6}, 9, {{3}, {2}, {2}, {2}, {1}, 3}},
    {{2, 7, 7, 6}, 10, square(3, 1, 1, 1, 2)},
    {{2, 8, 8, 32}, 16, square(3, 2, 0, 1, 4)},
    {{2, 7, 9, 5}, 5, square(3, 1, 1, 1, 5)},
    {{4, 14, 14, 16}, 16, square(3, 2, 0, 1, 16)},
    {{2, 9, 9, 72}, 72, square(5, 1, 2, 2, 72)},
    {{2, 8, 7, 4}, 12, square(3, 2, 1, 1, 4)},
    {{2, 9, 9, 4}, 8, {{3, 2}, {1, 1}, {2, 3}, {2, 1}, {2, 2}, 4}},
    {{2, 4, 5, 6, 4}, 6, {{2, 2, 3}, {1, 2, 2}, {1, 1, 1}, {0, 1, 0}, {1, 0, 1}, 2}},
    {{1, 4, 5, 4, 3}, 3, {{3, 3, 3}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, 3}},
};

TEST_P(Conformance, DenseConvolutions) {
  for (const Convolution& each : kDense) check(sample_of(each, DType::f32));
}

// These are large enough for a GPU of two cores to use tiles, and leave most of each empty.
TEST_P(Conformance, ConvolutionsWithFewOutputs) {
  check(sample_of({{2, 25, 27, 33}, 3, square(3, 1, 1, 1)}, DType::f32));
  check(sample_of({{2, 31, 30, 32}, 2, square(3, 1, 1, 1)}, DType::f16));
  check(sample_of({{2, 23, 21, 32}, 32, square(3, 1, 1, 1, 8)}, DType::f16));
}

TEST_P(Conformance, GroupedConvolutions) {
  for (const Convolution& each : kGrouped) check(sample_of(each, DType::f32));
}

TEST_P(Conformance, ConvolutionTypes) {
  for (const Convolution& each : {kDense[2], kDense[5], kGrouped[2], kGrouped[5]}) {
    for (DType dtype : {DType::f16, DType::bf16, DType::f64}) check(sample_of(each, dtype));
  }
}

// Large enough for matrix units.
TEST_P(Conformance, ConvolutionsOfHalfTypes) {
  check(sample_of({{2, 12, 12, 24}, 32, square(3, 1, 1, 1)}, DType::f16));
  check(sample_of({{2, 17, 15, 32}, 64, square(3, 2, 1, 1, 2)}, DType::bf16));
  check(sample_of({{2, 30, 30, 3}, 24, square(7, 2, 3, 3)}, DType::f16));
}

TEST_P(Conformance, ConvolutionWithWorkBeforeAndAfter) {
  for (int64_t groups : {1, 8}) {
    const Tensor x = transpose(input(DType::f32, {2, 8, 6, 6}), {0, 2, 3, 1});
    const Tensor padded = pad(x, {0, 0, 0, 0}, {0, 1, 1, 0}, scalar_like(x, 0.5));
    const Tensor y =
        conv(padded, input(DType::f32, {3, 3, 8 / groups, 8}), square(3, 1, 1, 1, groups));
    check({maximum(y + input(DType::f32, {8}), 0) + padded});
  }
}

TEST_P(Conformance, Pools) {
  const std::vector<std::pair<Shape, Window>> pools = {
      {{2, 11, 3}, {{3}, {2}, {1}, {1}, {1}}},
      {{2, 8, 8, 4}, square(2, 2, 0, 0)},
      {{2, 9, 7, 3}, square(2, 2, 0, 0)},
      {{2, 12, 12, 16}, square(3, 2, 0, 1)},
      {{1, 7, 6, 5}, square(3, 1, 1, 1)},
      {{1, 10, 11, 2}, square(2, 3, 1, 0)},
      {{2, 7, 7, 8}, square(7, 1, 0, 0)},
      {{1, 9, 9, 2}, {{2, 3}, {1, 2}, {2, 2}, {1, 0}, {1, 1}}},
      {{2, 5, 6, 7, 3}, {{2, 3, 2}, {2, 1, 2}, {1, 1, 1}, {0, 1, 0}, {1, 1, 1}}},
  };
  for (size_t i = 0; i < pools.size(); ++i) {
    const auto& [shape, window] = pools[i];
    for (DType dtype : {DType::f32, kFloatDTypes.at(i % kFloatDTypes.size())}) {
      for (Data data : {Data::whole, Data::edgy}) {
        const Tensor x = input(dtype, shape, data);
        const Tensor dy = input(dtype, windowed_shape(shape, window, shape.back()), data);
        check({max_pool(x, window), sum_pool(x, window), max_pool_grad(x, dy, window),
               sum_pool_grad(shape, dy, window)});
      }
    }
  }
}

}  // namespace
}  // namespace sterling::testing
