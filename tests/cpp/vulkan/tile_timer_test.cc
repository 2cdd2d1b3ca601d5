// Tiles that are chosen by their times on the device.
#include "engine/vulkan/tile_timer.h"

#include <gmock/gmock.h>

#include <random>
#include <regex>
#include <set>
#include <thread>

#include "compiler/kernels/tiling.h"
#include "ir/interpreter/interpreter.h"
#include "support/random.h"
#include "vulkan/pretend_gpu.h"
#include "vulkan/running.h"

namespace sterling::testing {
namespace {

using compiler::Specialisation;

// The product and the convolution overrun every tile. The filter's gradient is split.
Sample products_of(DType dtype) {
  SampleBuilder builder;
  Random random(1);
  const auto input = [&](const Shape& shape) {
    return builder.input(random.literal({dtype, shape}, Data::ordinary));
  };
  const ir::Window window{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, 1};
  const Shape filter = {3, 3, 8, 24};
  const ir::Tensor left = input({150, 203});
  const ir::Tensor image = input({9, 41, 43, 8});
  const ir::Tensor features = conv(image, input(filter), window);
  return builder.finish({matmul(left, input({203, 139})), features,
                         conv_filter_grad(image, filter, features, window)});
}

std::set<std::string> matches_in(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression), {}};
}

void expect_the_same_bits_from_each_tile(DType dtype) {
  vulkan::Adapter adapter = pretend_gpu();
  const Sample sample = products_of(dtype);
  const auto untimed = open_engine_on(adapter, Specialisation::always);
  const std::vector<Literal> expected = results_of(*untimed, sample);
  const auto splits = matches_in(untimed->describe_kernels(sample.program), R"(\d+ splits)");
  EXPECT_GT(splits.size(), 1);

  const std::vector<int> kinds = compiler::tile_kinds(dtype, adapter.capabilities);
  std::set<std::string> tiles;
  for (int fastest : kinds) {
    adapter.capabilities.tile_seconds.fill(1);
    adapter.capabilities.tile_seconds[fastest] = 0.01;
    const auto engine = open_engine_on(adapter, Specialisation::always);
    const std::string kernels = engine->describe_kernels(sample.program);
    EXPECT_EQ(matches_in(kernels, R"(\d+ splits)"), splits);
    EXPECT_EQ(matches_in(kernels, R"(tiles of \w+)").size(), 1) << kernels;
    tiles.merge(matches_in(kernels, R"(tiles of \w+)"));
    EXPECT_TRUE(results_of(*engine, sample) == expected) << kernels;
  }
  EXPECT_GT(tiles.size(), 1);
  EXPECT_GE(tiles.size() + 1, kinds.size());  // two kinds have the same size
}

TEST(TimedTiles, ChangeTheTileButNotTheBits) { expect_the_same_bits_from_each_tile(DType::f32); }

TEST(TimedTiles, ChangeTheTileButNotTheBitsOnMatrixUnits) {
  if (!pretend_gpu().capabilities.matrix_units.has_float16) GTEST_SKIP() << "this device has none";
  expect_the_same_bits_from_each_tile(DType::f16);
}

class TileTimer : public ::testing::Test {
 protected:
  TileTimer() {
    adapter.info.name = formatted("GPU {}", std::random_device()());  // which no cache has seen
    adapter.seconds_before_timing_tiles = 0;
    // Two small tiles, which lavapipe compiles quickly.
    adapter.capabilities.cores = 1;
    adapter.capabilities.retired_tiles.set().reset(3).reset(4);
    plan.dispatches.push_back({.flops = 1e12});
  }

  compiler::TileSeconds known_to(vulkan::TileTimer& timer) const {
    return timer.with_times(adapter.capabilities).tile_seconds;
  }

  compiler::TileSeconds known_to_a_new_process() const {
    vulkan::TileTimer timer(std::make_shared<vulkan::EngineState>(adapter));
    return known_to(timer);
  }

  vulkan::Adapter adapter = pretend_gpu();
  compiler::Plan plan;
  const compiler::TileSeconds kNone{};
};

TEST_F(TileTimer, TimesTheUsableTilesOnceForEachDriver) {
  const auto state = std::make_shared<vulkan::EngineState>(adapter);
  state->is_profiling = true;
  state->kernel_times["the user's"].calls = 1;
  vulkan::TileTimer timer(state);
  timer.notice(plan, adapter.capabilities);
  for (int i = 0; i < 6000 && known_to(timer) == kNone; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  timer.stop();

  const compiler::TileSeconds seconds = known_to(timer);
  for (int kind = 0; kind < compiler::kTileKinds; ++kind)
    EXPECT_EQ(seconds[kind] > 0, !adapter.capabilities.retired_tiles[kind]);
  EXPECT_TRUE(state->is_profiling);
  EXPECT_THAT(state->kernel_times, ::testing::ElementsAre(::testing::Key("the user's")));
  EXPECT_EQ(state->queue.pool().bytes_in_use(), 0);

  EXPECT_EQ(known_to_a_new_process(), seconds);
  adapter.seconds_before_timing_tiles.reset();
  EXPECT_EQ(known_to_a_new_process(), kNone);
  adapter.seconds_before_timing_tiles = 0;
  ++adapter.properties.driverVersion;
  EXPECT_EQ(known_to_a_new_process(), kNone);
}

TEST_F(TileTimer, DoesNoWorkInAProcessThatEndsEarly) {
  adapter.seconds_before_timing_tiles = 1e6;
  const auto state = std::make_shared<vulkan::EngineState>(adapter);
  vulkan::TileTimer timer(state);
  timer.notice(plan, adapter.capabilities);
  timer.stop();
  EXPECT_EQ(state->pipelines.built(), 0);
  EXPECT_EQ(known_to_a_new_process(), kNone);
}

TEST_F(TileTimer, LeavesAProgramThatIsShortOfMemoryAlone) {
  const auto engine = open_engine_on(adapter, Specialisation::always);
  SampleBuilder builder;
  const auto input = [&] {
    return builder.input(Random(1).literal({DType::f32, {381, 381}}, Data::whole));
  };
  const ir::Tensor left = input();
  const Sample sample = builder.finish({matmul(left, input())});
  const std::vector<Literal> expected = ir::evaluate(sample.program, sample.inputs);
  constexpr int kPipelines = 3;   // the program's, and one for each tile
  engine->limit_memory(2 << 20);  // the timed product needs more
  const auto executable = engine->compile(sample.program);
  for (int i = 0; i < 2000 && engine->counters().compiles < kPipelines; ++i)
    ASSERT_TRUE(results_of(*engine, *executable, sample) == expected);
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(results_of(*engine, *executable, sample) == expected);
  engine->before_exit();
  EXPECT_EQ(engine->counters().compiles, kPipelines);
  EXPECT_EQ(known_to_a_new_process(), kNone);
}

}  // namespace
}  // namespace sterling::testing
