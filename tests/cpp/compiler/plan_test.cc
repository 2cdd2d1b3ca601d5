// What the compiler makes of programs, for a large GPU. No device is needed.
#include <gtest/gtest.h>

#include <set>

#include "compiler/fixture.h"
#include "ir/error.h"
#include "ir/loop.h"
#include "ir/tensor_ops.h"
#include "passes/loop_hoisting.h"
#include "support/random_program.h"

namespace sterling::compiler {
namespace {

using ir::Combiner;
using ir::Tensor;
using ir::Tensors;

TEST_F(Plans, BiasAndActivationJoinTheProduct) {
  const Tensor product = matmul(floats({4096, 256}), transpose(floats({2048, 256}), {1, 0}));
  const Plan result = plan({maximum(product + floats({2048}), 0)});
  EXPECT_EQ(result.dispatches.size(), 1);
  EXPECT_EQ(fresh_bytes(result), product.type().bytes());
}

TEST_F(Plans, SoftmaxIsOneKernelThatStoresOnlyItsResult) {
  const Tensor x = floats({4096, 1000});
  const Tensor powers = exp(x - reduce(Combiner::max, x, {1}, true));
  const Plan result = plan({powers / reduce(Combiner::sum, powers, {1}, true)});
  EXPECT_EQ(result.dispatches.size(), 1);
  EXPECT_EQ(fresh_bytes(result), x.type().bytes());
}

TEST_F(Plans, ReductionsShareOnePassAndWriteTheirProducer) {
  const Tensor x = floats({512, 64});
  const Tensor gradient = floats({512, 64}) * floats({512, 64});
  const Tensor sum = reduce(Combiner::sum, gradient, {0});
  EXPECT_EQ(plan({gradient, sum, reduce(Combiner::sum, gradient * x, {0}) - sum}).dispatches.size(),
            1);
}

TEST_F(Plans, UpdatesOfManyVariablesAreOneDispatch) {
  const Tensor rate = floats({});
  Tensors updated;
  for (int64_t i = 1; i <= 40; ++i) {
    const Tensor velocity = floats({100 * i}) * 0.9 - floats({100 * i}) * rate;
    updated.insert(updated.end(), {velocity, floats({100 * i}) + velocity});
  }
  const Plan result = plan(updated);
  ASSERT_EQ(result.dispatches.size(), 1);
  EXPECT_EQ(result.dispatches[0].batch_size, 40);
}

TEST_F(Plans, ChainOfProductsReusesItsMemory) {
  Tensor x = floats({4096, 1024});
  for (int i = 0; i < 20; ++i) x = matmul(x, floats({1024, 1024}));
  EXPECT_LE(fresh_bytes(plan({x})), 3 * x.type().bytes());
}

TEST_F(Plans, LoopHasTheSameKernelsForAnyCount) {
  const auto recurrent = [&](int64_t count, int64_t units) {
    ir::LoopBuilder loop(builder(), count);
    const Tensor state =
        matmul(loop.carry(floats({8, units})), loop.invariant(floats({units, units})));
    const Tensor next = unary(ir::Prim::tanh, state + loop.row(floats({count, 8, units})));
    return plan(loop.finish({next}, {next}).stacked);
  };
  for (int64_t units : {16, 2048})
    EXPECT_EQ(recurrent(3, units).kernels, recurrent(250, units).kernels);
  EXPECT_EQ(recurrent(250, 16).dispatches.size(), 1);
  EXPECT_GE(recurrent(250, 2048).dispatches.size(), 250);
}

TEST_F(Plans, LoopThatSumsGradientsIsOneKernelOnceItsWorkIsHoisted) {
  ir::LoopBuilder loop(builder(), 250, true);
  const Tensor d = loop.carry(floats({64, 128})) * loop.row(floats({250, 64, 128}));
  const Tensor weights = loop.carry(floats({128, 128})) +
                         matmul(transpose(loop.row(floats({250, 64, 128})), {1, 0}), d);
  const Tensor bias = reduce(Combiner::sum, d, {0}) + loop.carry(floats({128}));
  const Tensor next = matmul(d, loop.invariant(floats({128, 128})));
  const ir::Program program = builder().finish(loop.finish({next, weights, bias}, {}).carried);
  EXPECT_GE(plan_program(program, kLargeGpu, Specialisation::always).dispatches.size(), 250);
  EXPECT_LE(plan_program(passes::with_hoisted_loop_work(program), kLargeGpu, Specialisation::always)
                .dispatches.size(),
            5);
}

TEST_F(Plans, OnlyALargeConvolutionWithFewOutputsUsesTiles) {
  const auto uses_tiles = [&](int64_t batch, int64_t outputs, int64_t groups) {
    const ir::Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, groups};
    const Plan planned =
        plan({conv(floats({batch, 64, 64, 128}), floats({3, 3, 128 / groups, outputs}), window)});
    return planned.dispatches[0].name.find("in tiles") != std::string::npos;
  };
  EXPECT_TRUE(uses_tiles(32, 3, 1));
  EXPECT_TRUE(uses_tiles(32, 128, 32));
  EXPECT_FALSE(uses_tiles(1, 3, 1));
  EXPECT_FALSE(uses_tiles(32, 1, 1));
  EXPECT_FALSE(uses_tiles(32, 128, 64));
}

TEST_F(Plans, GeneralConvolutionsShareAFewKernels) {
  std::set<Hash> kernels;
  for (int64_t i = 0; i < 60; ++i) {
    const Ints taps = Ints::filled(2, 1 + i % 5);
    const Ints padding = Ints::filled(2, i % 2 * (taps[0] / 2));
    const ir::Window window{taps, Ints::filled(2, 1 + i % 3), {1, 1}, padding, padding};
    const Tensor x = floats({1 + i % 7, 9 + i % 11, 9 + i % 13, 5 + i});
    const Tensor filter = floats(taps + Ints{5 + i, 70 - i});
    const Tensor y = conv(x, filter, window);
    const Tensor dy = floats(y.shape());
    for (const Tensor& output : {y, conv_input_grad(x.shape(), filter, dy, window),
                                 conv_filter_grad(x, filter.shape(), dy, window)}) {
      const Plan result = plan({output}, Specialisation::only_if_large);
      for (const HashedKernel& kernel : result.kernels) kernels.insert(kernel.hash());
    }
  }
  EXPECT_LE(kernels.size(), 6);
}

TEST_F(Plans, OnlyStoredTensorsAreLimitedTo32BitIndices) {
  const Tensor difference = floats({8192, 1, 128}) - floats({1, 8192, 128});
  EXPECT_LE(fresh_bytes(plan({reduce(Combiner::sum, difference * difference, {2})})),
            size_t{4} << 26);
  EXPECT_THROW(plan({difference}), Unsupported);
  EXPECT_THROW(plan({reduce(Combiner::sum, difference, {0, 1, 2})}), Unsupported);
  // These rows do not line up with the operands', so each element's own number is needed.
  const Tensor regrouped =
      reshape(slice_axis(flatten(difference), 0, 1, 3 * (int64_t{1} << 30)), {1 << 20, 3 << 10});
  EXPECT_THROW(plan({reduce(Combiner::sum, regrouped, {1})}), Unsupported);
}

// The validation layer cannot see what kernels do through addresses, so this stands in for it.
TEST(Hazards, NoStepTouchesWhatAnotherOfItsLevelWrites) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    Plan plan;
    try {
      plan = plan_program(testing::random_program(seed).program, kLargeGpu, Specialisation::always);
    } catch (const Unsupported&) {
      continue;
    }
    const MemoryPlan memory = plan_memory(plan);
    std::vector<std::pair<int, int>> lives(plan.buffer_bytes.size(), {INT32_MAX, -1});
    std::set<std::pair<BufferId, size_t>> written;
    for (size_t first = 0, end = 0; first < plan.dispatches.size(); first = end) {
      const int level = plan.dispatches[first].level;
      std::set<std::pair<BufferId, size_t>> read;
      written.clear();
      for (; end < plan.dispatches.size() && plan.dispatches[end].level == level; ++end) {
        for (const auto& [word, buffer, is_written, offset] : plan.dispatches[end].bindings) {
          (is_written ? written : read).emplace(buffer, offset);
          lives[buffer] = {std::min(lives[buffer].first, level), level};
        }
      }
      for (const auto& region : read) ASSERT_FALSE(written.contains(region)) << "seed " << seed;
    }
    for (size_t a = 0; a < lives.size(); ++a) {
      for (size_t b = 0; b < a; ++b) {
        const auto &p = memory.places[a], &q = memory.places[b];
        const bool meet = lives[a].first <= lives[b].second && lives[b].first <= lives[a].second;
        const bool overlap = p.allocation == q.allocation &&
                             p.offset < q.offset + plan.buffer_bytes[b] &&
                             q.offset < p.offset + plan.buffer_bytes[a];
        ASSERT_FALSE(meet && overlap) << "seed " << seed;
      }
    }
  }
}

TEST_F(Plans, LeaveHeavyWorkOutOfALargeProductsKernel) {
  const auto dispatches = [&](int64_t side, ir::Prim function) {
    return plan({unary(function, matmul(floats({side, 32}), floats({32, side})))})
        .dispatches.size();
  };
  EXPECT_EQ(dispatches(2048, ir::Prim::erf), 2);
  EXPECT_EQ(dispatches(2048, ir::Prim::abs), 1);
  EXPECT_EQ(dispatches(256, ir::Prim::erf), 1);
}

}  // namespace
}  // namespace sterling::compiler
