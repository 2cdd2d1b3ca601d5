// The memory that plans need. No device is needed.
#include "compiler/fixture.h"
#include "passes/pipeline.h"
#include "support/attention.h"

namespace sterling::compiler {
namespace {

using ir::Combiner;
using ir::Tensor;
using ir::Tensors;

constexpr size_t kMegabyte = size_t{1} << 20;

TEST_F(Plans, IndependentChunksShareTheirMemory) {
  const Tensor up = floats({8, 4096});
  const Tensor down = floats({4096, 64});
  Tensors totals;
  for (int chunk = 0; chunk < 16; ++chunk)
    totals.push_back(
        reduce_all(Combiner::sum, matmul(maximum(matmul(floats({2048, 8}), up), 0), down)));
  EXPECT_LE(fresh_bytes(plan(totals)), 64 * kMegabyte);  // a chunk takes 32
}

TEST_F(Plans, SmallIndependentWorkStaysOnOneLevel) {
  Tensors results;
  for (int i = 0; i < 16; ++i) results.push_back(matmul(exp(floats({64, 64})), floats({64, 64})));
  EXPECT_EQ(plan(results).dispatches.back().level, 1);
}

TEST_F(Plans, AttentionTakesMemoryInProportionToItsLength) {
  const auto bytes_for = [](int64_t length) {
    ir::Builder builder;
    const auto tensor = [&] { return builder.input({DType::bf16, {2, 8, length, 64}}); };
    const ir::Program program = builder.finish(testing::attention_and_gradients(
        {tensor(), tensor(), tensor(), tensor(), testing::causally_masked}));
    return fresh_bytes(plan_program(passes::run_pipeline(program, {.fuses_loops = true}), kLargeGpu,
                                    Specialisation::always));
  };
  EXPECT_LE(bytes_for(4096), 48 * kMegabyte);  // the four results take 32
  EXPECT_LE(bytes_for(32768), 9 * bytes_for(4096));
}

TEST_F(Plans, TheExponentialsOfLargeLogitsAreComputedAgainAndNotStored) {
  const Tensor logits = floats({4096, 2048}) + floats({2048});
  const Tensor powers = exp(logits - reduce(Combiner::max, logits, {1}, true));
  const Tensor weights = powers / reduce(Combiner::sum, powers, {1}, true);
  EXPECT_LE(fresh_bytes(plan({reduce(Combiner::sum, weights, {0})})), 8 * kMegabyte);  // not 32
}

class Overwrites : public Plans {
 protected:
  // The first output replaces the first input.
  bool overwrites(const Tensors& outputs) {
    ir::Program program = builder().finish(outputs);
    program.updates = {{0, 0}};
    return !plan_program(program, kLargeGpu, Specialisation::always).overwrites.empty();
  }
};

TEST_F(Overwrites, FollowTheOtherReaders) {
  const Tensor weights = floats({256, 256});
  const Tensor x = floats({256, 256});
  const Tensor late = matmul(exp(matmul(x, x)), weights);
  EXPECT_TRUE(overwrites({weights - matmul(transpose(x, {1, 0}), x), late}));
}

TEST_F(Overwrites, NeedTheSameElement) {
  const Tensor weights = floats({256, 256});
  EXPECT_TRUE(overwrites({weights * 2}));
  EXPECT_FALSE(overwrites({weights + transpose(weights, {1, 0})}));
  EXPECT_FALSE(overwrites({weights * 2, reverse(weights, {0}) + weights * 2}));
  EXPECT_FALSE(overwrites({matmul(weights, floats({256, 256}))}));
  EXPECT_FALSE(overwrites({weights - slice_axis(weights, 0, 0, 1)}));
}

TEST_F(Overwrites, SpareAnOldValueThatIsStillNeeded) {
  const Tensor weights = floats({256, 256});
  EXPECT_FALSE(overwrites({weights * 2, weights}));
  EXPECT_FALSE(overwrites({weights * 2, matmul(weights * 2, weights)}));
  const Tensor rows = builder().input({DType::i32, {256}});
  EXPECT_FALSE(
      overwrites({weights * 2, scatter(Combiner::sum, floats({4096, 256}), rows, weights)}));
}

}  // namespace
}  // namespace sterling::compiler
