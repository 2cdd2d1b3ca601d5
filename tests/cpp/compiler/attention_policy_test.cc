// Which programs are fused as attention. No device is needed.
#include <algorithm>

#include "compiler/fixture.h"
#include "passes/attention/fusing.h"
#include "support/attention.h"

namespace sterling::passes {
namespace {

using ir::Combiner;
using ir::Tensor;

constexpr uint64_t kGigabyte = uint64_t{1} << 30;

class AttentionFusion : public compiler::Plans {
 protected:
  bool fuses(const ir::Tensors& outputs, const AttentionPolicy& policy) {
    const ir::Program fused = with_fused_attention(builder().finish(outputs), policy);
    return std::any_of(fused.nodes.begin(), fused.nodes.end(), [](const ir::Node& node) {
      return is_loop_of(ir::Loop::Kind::attention, node);
    });
  }
};

// Its activation has an exponential, and its bias's gradient is a sum.
TEST_F(AttentionFusion, ADenseLayersGradientIsNotAttention) {
  const Tensor x = floats({65536, 256});
  const Tensor hidden = matmul(x, floats({256, 1024}));
  const Tensor slope = exp(hidden * hidden * -0.5) * hidden + abs(hidden);
  const Tensor gradient = matmul(floats({65536, 256}), floats({256, 1024})) * slope;
  EXPECT_FALSE(fuses({matmul(abs(hidden) * hidden, floats({1024, 256})),
                      matmul(transpose(x, {1, 0}), gradient), reduce(Combiner::sum, gradient, {0})},
                     {.fuses_any_size = true}));
}

TEST_F(AttentionFusion, MaskedExponentialsAndTheirSumAreAttention) {
  const Tensor powers = exp(matmul(floats({100, 8}), floats({8, 90}))) * floats({90});
  const Tensor weights = select(floats({100, 1}) > 0, powers, 0);
  EXPECT_TRUE(fuses({matmul(weights, floats({90, 8})) / reduce(Combiner::sum, weights, {1}, true)},
                    {.fuses_any_size = true}));
}

TEST_F(AttentionFusion, FewQueriesAreFusedOnALargeGpuOnlyIfMemoryIsShort) {
  const auto tensor = [&](int64_t length) { return floats({1, 2, length, 32}); };
  const ir::Tensors step =
      testing::attention_and_gradients({tensor(512), tensor(50000), tensor(50000), tensor(512)});
  EXPECT_FALSE(fuses(step, {.cores = 128, .memory_bytes = 24 * kGigabyte}));
  EXPECT_TRUE(fuses(step, {.cores = 128, .memory_bytes = 8 * kGigabyte}));
  EXPECT_TRUE(fuses(step, {.cores = 16, .memory_bytes = 24 * kGigabyte}));
}

}  // namespace
}  // namespace sterling::passes
