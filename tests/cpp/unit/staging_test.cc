// How programs are shared out between generated kernels and MLX. No MLX is needed.
#include "engine/mlx/staging.h"

#include <gmock/gmock.h>

#include "engine/mlx/legalize.h"
#include "ir/loop.h"
#include "passes/pipeline.h"

namespace sterling::mlx {
namespace {

using ir::Tensor;
using ::testing::ElementsAre;

class Staging : public ::testing::Test {
 protected:
  Tensor floats(const Shape& shape) { return builder.input({DType::f32, shape}); }

  StagedProgram staged(const ir::Tensors& outputs) const {
    return Stager(UINT64_MAX)
        .stage(passes::run_pipeline(builder.finish(outputs), {.fuses_loops = true}));
  }

  // For each stage, its generated dispatches: 0 if it is MLX's.
  static std::vector<size_t> dispatches_of(const StagedProgram& program) {
    std::vector<size_t> counts;
    for (const Stage& stage : program.stages)
      counts.push_back(stage.generated ? stage.generated->dispatches.size() : 0);
    return counts;
  }

  StagedProgram recurrent(int64_t units) {
    ir::LoopBuilder loop(builder, 250);
    const Tensor state =
        matmul(loop.carry(floats({32, units})), loop.invariant(floats({units, units})));
    const Tensor next = unary(ir::Prim::tanh, state + loop.row(floats({250, 32, units})));
    return staged(loop.finish({next}, {next}).stacked);
  }

  ir::Builder builder;
};

TEST_F(Staging, AProductStaysMlxsBetweenFusedKernels) {
  const Tensor x = exp(floats({64, 32}) * 2);
  const Tensor product = matmul(x, transpose(floats({32, 32}), {1, 0}));
  EXPECT_THAT(dispatches_of(staged({maximum(product + x, 0)})), ElementsAre(1, 0, 1));
}

TEST_F(Staging, AKernelThatMightMeetTheWatchdogIsLeftToMlx) {
  const auto powers = [&](int64_t count) {
    Tensor x = floats({count});
    for (int i = 0; i < 8; ++i) x = binary(ir::Prim::pow, x, x);
    return staged({x});
  };
  EXPECT_THAT(dispatches_of(powers(1 << 20)), ElementsAre(1));
  EXPECT_THAT(dispatches_of(powers(1 << 30)), ElementsAre(0));
}

TEST_F(Staging, TheKernelsThatWriteOneBufferAreOneDispatch) {
  const ir::Window window{{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}};
  EXPECT_THAT(
      dispatches_of(staged({ir::concat({floats({4, 8}), -floats({4, 3}), floats({4, 1})}, 1)})),
      ElementsAre(1));
  EXPECT_THAT(
      dispatches_of(staged({sum_pool_grad({64, 256, 256, 8}, floats({64, 128, 128, 8}), window)})),
      ElementsAre(1));
}

TEST_F(Staging, AConcatOfMoreBuffersThanMetalBindsIsMlxs) {
  ir::Tensors parts;
  for (int i = 0; i < 30; ++i) parts.push_back(floats({4}));
  EXPECT_THAT(dispatches_of(staged({ir::concat(parts, 0)})), ElementsAre(0));
  parts.pop_back();
  EXPECT_THAT(dispatches_of(staged({ir::concat(parts, 0)})), ElementsAre(1));
}

TEST_F(Staging, AnInputThatIsReadAsAWiderTypeIsMlxs) {
  EXPECT_THAT(
      dispatches_of(staged({-reinterpret(builder.input({DType::u8, {40}}), {DType::f32, {10}})})),
      ElementsAre(0));
}

TEST_F(Staging, UpdatesOfVariablesAreBatchedUpToMetalsLimit) {
  const Tensor rate = floats({});
  ir::Tensors updated;
  for (int64_t i = 1; i <= 40; ++i) {
    const Tensor velocity = floats({100 * i}) * 0.9 - floats({100 * i}) * rate;
    updated.insert(updated.end(), {velocity, floats({100 * i}) + velocity});
  }
  EXPECT_EQ(dispatches_of(staged(updated)), std::vector<size_t>(8, 1));
}

TEST_F(Staging, ASmallLoopIsOneKernelAndALargeOneHasAStagedBody) {
  EXPECT_THAT(dispatches_of(recurrent(64)), ElementsAre(1));
  const StagedProgram large = recurrent(1024);
  ASSERT_THAT(dispatches_of(large), ElementsAre(0));
  EXPECT_THAT(dispatches_of(*large.stages[0].body), ElementsAre(0, 1));
}

TEST_F(Staging, OnlyAProgramThatFreesMuchGoesInWavesAndOnlyNearItsPeakTheyWait) {
  const auto there_and_back = [&](int64_t rows) {
    const Tensor weights = floats({256, 256});
    ir::Tensors kept = {floats({rows, 256})};
    for (int i = 0; i < 16; ++i) kept.push_back(matmul(kept.back(), weights));
    Tensor gradient = kept.back();
    for (int i = 15; i > 0; --i) gradient = matmul(gradient * kept[i], weights);
    return staged({gradient}).waves;
  };
  EXPECT_THAT(there_and_back(64), ::testing::IsEmpty());
  const std::vector<Wave> waves = there_and_back(8192);
  ASSERT_EQ(waves.size(), 46);
  EXPECT_EQ(waves[15].waves_ended, 0);
  EXPECT_GT(waves[22].waves_ended, 15);
  for (size_t i = 1; i < waves.size(); ++i) EXPECT_LT(waves[i].waves_ended, i);  // one always runs
}

TEST_F(Staging, AVeryWideColumnSumGoesInParts) {
  const Tensor total = reduce(ir::Combiner::sum, floats({3, 1 << 15, (1 << 14) + 1}), {0});
  const ir::Program legal = legalized(builder.finish({total}), UINT64_MAX);
  int64_t summed = 0;
  for (const ir::Node& node : legal.nodes) {
    if (node.prim != ir::Prim::reduce) continue;
    EXPECT_LE(node.type.elements(), kMostReducedColumns);
    summed += node.type.elements();
  }
  EXPECT_EQ(summed, total.size());
  EXPECT_EQ(legal[legal.outputs[0]].type, total.type());
}

}  // namespace
}  // namespace sterling::mlx
