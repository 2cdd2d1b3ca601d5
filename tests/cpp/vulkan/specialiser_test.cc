#include <gtest/gtest.h>

#include "compiler/plan/specialisation_policy.h"
#include "engine/vulkan/vulkan_engine.h"
#include "support/random.h"
#include "support/sample.h"
#include "vulkan/running.h"

namespace sterling::testing {
namespace {

using compiler::Outlook;
using ir::Tensor;

// Its product is too large for a general kernel to be kept, and its depth stays in one split.
Sample layer(int64_t batch, int64_t length) {
  Random random(1);
  SampleBuilder sample;
  Tensor x = sample.input(random.literal({DType::f32, {batch, length, 256}}, Data::ordinary));
  const Tensor weights = sample.input(random.literal({DType::f32, {256, 256}}, Data::ordinary));
  x = matmul(reshape(x, {batch * length, 256}), weights);
  for (int i = 1; i <= 8; ++i) x = x * 0.5 + i;
  return sample.finish({x});
}

TEST(SpecialisationPolicy, ExpectsMoreShapesAfterASecondLengthOrAThirdBatchSize) {
  compiler::SpecialisationPolicy lengths;
  EXPECT_EQ(lengths.outlook_of(layer(4, 5).program), Outlook::fixed_shapes);
  EXPECT_EQ(lengths.outlook_of(layer(4, 6).program), Outlook::changing_shapes);
  EXPECT_EQ(lengths.outlook_of(layer(4, 5).program), Outlook::fixed_shapes);
  compiler::SpecialisationPolicy batches;
  EXPECT_EQ(batches.outlook_of(layer(4, 5).program), Outlook::fixed_shapes);
  EXPECT_EQ(batches.outlook_of(layer(3, 5).program), Outlook::fixed_shapes);
  EXPECT_EQ(batches.outlook_of(layer(2, 5).program), Outlook::changing_shapes);
}

TEST(Specialiser, StartsANewShapeOnGeneralKernelsAndKeepsItsBitsWhenItChanges) {
  const auto engine = vulkan::open_engine(true);
  engine->compile(layer(2, 3).program);
  const Sample sample = layer(2, 600);
  const auto executable = engine->compile(sample.program);
  // Only a general product has a second pass at this depth.
  const auto is_general = [&] { return executable->describe().find("merge") != std::string::npos; };
  ASSERT_TRUE(is_general());
  const std::vector<Literal> first = results_of(*engine, *executable, sample);
  for (int run = 0; run < 1000 && is_general(); ++run)
    ASSERT_TRUE(results_of(*engine, *executable, sample) == first);
  EXPECT_FALSE(is_general());
}

TEST(Specialiser, BuildsNoPipelineForANewShapeOnceItHasStopped) {
  const auto engine = vulkan::open_engine(true);
  engine->before_exit();
  engine->compile(layer(2, 3).program);
  engine->compile(layer(2, 5).program);
  const uint64_t built = engine->counters().compiles;
  for (int64_t length : {8, 127, 600, 1001}) engine->compile(layer(2, length).program);
  EXPECT_EQ(engine->counters().compiles, built);
}

}  // namespace
}  // namespace sterling::testing
