#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ir/interpreter/interpreter.h"
#include "support/random.h"
#include "support/sample.h"
#include "vulkan/pretend_gpu.h"
#include "vulkan/running.h"

namespace sterling::testing {
namespace {

using ir::Tensor;
using ::testing::HasSubstr;

struct Layer {
  DType dtype;
  Shape x;
  Ints taps, stride, low, high;
};

// Whole numbers, so that any order of the sums gives the same bits.
Sample sample_of(const Layer& layer) {
  Random random(1);
  SampleBuilder sample;
  const auto input = [&](const Shape& shape) {
    return sample.input(random.integers({layer.dtype, shape}, -2, 2));
  };
  const int64_t channels = layer.x.back();
  const ir::Window window{layer.taps, layer.stride, {1, 1}, layer.low, layer.high, channels};
  const Tensor x = input(layer.x);
  const Tensor filter = input(layer.taps + Ints{1, channels});
  const Tensor dy = input(windowed_shape(layer.x, window, channels));
  return sample.finish({conv(x, filter, window) + input({channels}) + dy,
                        conv_input_grad(layer.x, filter, dy, window) + x,
                        conv_filter_grad(x, filter.shape(), dy, window) + filter});
}

TEST(DepthwiseBlocks, AreExactOnWholeNumbers) {
  vulkan::Adapter adapter = pretend_gpu();
  adapter.capabilities.cores = 1;  // so that these count as large
  const auto engine = open_engine_on(adapter, compiler::Specialisation::always);
  for (const Layer& layer : {Layer{DType::f32, {2, 9, 11, 64}, {3, 3}, {1, 1}, {1, 1}, {1, 1}},
                             {DType::f16, {3, 14, 14, 24}, {3, 3}, {2, 2}, {0, 0}, {1, 1}},
                             {DType::f32, {3, 13, 15, 20}, {5, 4}, {2, 2}, {3, 1}, {2, 4}},
                             {DType::bf16, {2, 6, 7, 8}, {7, 7}, {1, 1}, {3, 3}, {3, 3}},
                             {DType::f32, {2, 9, 23, 8}, {6, 3}, {1, 2}, {4, 0}, {0, 2}},
                             {DType::f32, {5, 15, 9, 8}, {7, 5}, {2, 1}, {2, 2}, {3, 2}},
                             {DType::f32, {9, 1, 301, 12}, {1, 2}, {1, 2}, {0, 0}, {0, 0}},
                             {DType::f32, {8, 22, 9, 48}, {1, 2}, {2, 1}, {0, 5}, {0, 0}}}) {
    const Sample sample = sample_of(layer);
    const auto executable = engine->compile(sample.program);
    EXPECT_THAT(executable->describe(),
                ::testing::AllOf(HasSubstr("depthwise conv "), HasSubstr("depthwise conv_input"),
                                 HasSubstr("depthwise conv_filter")));
    const std::vector<Literal> expected = ir::evaluate(sample.program, sample.inputs);
    const std::vector<Literal> found = results_of(*engine, *executable, sample);
    for (size_t i = 0; i < found.size(); ++i) {
      for (int64_t k = 0; k < found[i].size(); ++k)
        ASSERT_EQ(found[i].real(k), expected[i].real(k)) << formatted("{} {}", layer.x, i);
    }
  }
}

}  // namespace
}  // namespace sterling::testing
