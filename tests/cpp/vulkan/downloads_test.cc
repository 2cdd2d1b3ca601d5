// What a download waits for, and whom it holds up. A gate keeps chosen work from finishing.
#include <gmock/gmock.h>

#include <future>
#include <numeric>

#include "compiler/compiler.h"
#include "engine/vulkan/driver/adapter.h"
#include "engine/vulkan/executable.h"
#include "engine/vulkan/vulkan_engine.h"
#include "ir/tensor_ops.h"
#include "vulkan/gate.h"

namespace sterling::testing {
namespace {

using Numbers = std::vector<int32_t>;

// How a device lets a download overtake later work.
enum class Way : uint8_t { unified_memory, copy_queue, none };

Numbers counting(size_t count, int32_t first) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

class Downloads : public ::testing::TestWithParam<Way> {
 protected:
  void SetUp() override {
    if (GetParam() == Way::unified_memory && !adapter_.has_unified_memory) GTEST_SKIP();
    adapter_.has_unified_memory = GetParam() == Way::unified_memory;
    adapter_.copy_family.reset();
    if (GetParam() == Way::copy_queue) adapter_.copy_family = adapter_.queue_family;
    engine_ = vulkan::open_engine_on(adapter_, compiler::Specialisation::only_if_large);
  }
  void TearDown() override { gate_.open(); }

  Engine& engine() { return *engine_; }
  Gate& gate() { return gate_; }
  static bool can_overtake() { return GetParam() != Way::none; }

  Buffer upload(const Numbers& numbers) {
    return engine_->upload(std::as_bytes(std::span(numbers)));
  }

  Buffer plus_one(const Buffer& input) {
    ir::Builder builder;
    const ir::Tensor x = builder.input({DType::i32, {static_cast<int64_t>(input->size() / 4)}});
    return engine_->compile(builder.finish({x + 1}))->run({&input, 1})[0];
  }

  // Adds one 50 times, which is enough launches to be submitted.
  Buffer plus_fifty(Buffer buffer) {
    for (int i = 0; i < 50; ++i) buffer = plus_one(buffer);
    return buffer;
  }

  Numbers read(const Buffer& buffer, size_t skipped = 0) {
    Numbers numbers(buffer->size() / 4 - skipped);
    const Download rest{{buffer, 4 * skipped, 4 * numbers.size()},
                        reinterpret_cast<std::byte*>(numbers.data())};
    engine_->download({&rest, 1});
    return numbers;
  }

  // Reads in another thread, and returns once that waits for the gate.
  std::future<Numbers> start_reading(const Buffer& buffer) {
    auto numbers = std::async(std::launch::async, [this, buffer] { return read(buffer); });
    gate_.wait_until_a_thread_waits();
    return numbers;
  }

 private:
  vulkan::Adapter adapter_ = vulkan::choose_adapter(true);
  Gate gate_;
  std::unique_ptr<Engine> engine_;
};

INSTANTIATE_TEST_SUITE_P(, Downloads,
                         ::testing::Values(Way::unified_memory, Way::copy_queue, Way::none));

TEST_P(Downloads, OvertakeLaterWork) {
  constexpr size_t kSeveralLoads = 1'300'001;
  const Buffer large = plus_one(upload(counting(kSeveralLoads, 0)));
  const Buffer small = plus_one(upload({7}));
  plus_fifty(small);  // submits the two, without a wait
  if (can_overtake()) gate().close();
  const Buffer later = plus_fifty(small);

  EXPECT_EQ(read(small), Numbers{8});
  EXPECT_TRUE(read(large, 3) == counting(kSeveralLoads - 3, 4));
  EXPECT_EQ(gate().holds_work(), can_overtake());
  EXPECT_EQ(gate().copy_submissions(), GetParam() == Way::copy_queue ? 4 : 0);
  EXPECT_FALSE(engine().is_drained());
  EXPECT_GT(engine().position_in_queue(later), engine().position_in_queue(small));
  gate().open();
  EXPECT_EQ(read(later), Numbers{58});
  EXPECT_TRUE(engine().is_drained());
}

TEST_P(Downloads, OfTheLatestValueFollowItInTheQueue) {
  EXPECT_EQ(read(plus_fifty(upload({1, 2}))), (Numbers{51, 52}));
  EXPECT_EQ(gate().copy_submissions(), 0);
}

TEST_P(Downloads, HoldUpNoOtherThread) {
  const Buffer finished = plus_one(upload({1}));
  engine().synchronize();
  gate().close();
  std::future<Numbers> waiting = start_reading(plus_one(finished));
  [[maybe_unused]] const auto synchronizing =
      std::async(std::launch::async, [&] { engine().synchronize(); });

  const Buffer later = plus_fifty(upload(counting(5000, 0)));
  if (can_overtake()) {
    EXPECT_EQ(read(finished), Numbers{2});
  }
  EXPECT_TRUE(gate().holds_work());
  gate().open();
  EXPECT_EQ(waiting.get(), Numbers{3});
  EXPECT_EQ(read(later), counting(5000, 50));
}

TEST_P(Downloads, KeepASparseUpdateFromOverwritingTheirTable) {
  constexpr int64_t kRows = 40'000;
  ir::Builder builder;
  const ir::Tensor base = builder.input({DType::i32, {kRows}});
  const ir::Tensor rows = builder.input({DType::i32, {2}});
  const auto update =
      engine().compile(builder.finish({scatter(ir::Combiner::sum, base, rows, rows)}));
  const auto updated = [&](const Buffer& table) {
    const std::array inputs = {table, upload({5, 9})};
    return update->run(inputs)[0];
  };
  gate().close();
  const Buffer table = upload(counting(kRows, 0));
  plus_fifty(upload({0}));  // so that the download has work to overtake
  plus_fifty(upload({0}));
  std::future<Numbers> waiting = start_reading(table);

  const uint64_t before = engine().counters().bytes_in_use;
  const Buffer copied = updated(table);
  EXPECT_GE(engine().counters().bytes_in_use, before + table->size());
  gate().open();
  EXPECT_TRUE(waiting.get() == counting(kRows, 0));

  const uint64_t after = engine().counters().bytes_in_use;
  const Buffer in_place = updated(table);
  EXPECT_LT(engine().counters().bytes_in_use, after + table->size());
  EXPECT_EQ(read(copied)[9], 18);
  EXPECT_EQ(read(in_place)[5], 10);
  EXPECT_TRUE(read(table) == counting(kRows, 0));
}

TEST_P(Downloads, GiveEachOfManyThreadsItsOwnValues) {
  std::vector<std::future<void>> threads(4);
  for (int32_t thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::async(std::launch::async, [this, thread] {
      Buffer value = upload(counting(300, 1000 * thread));
      for (int32_t round = 0; round < 30; ++round) {
        const Buffer former = std::exchange(value, plus_one(value));
        EXPECT_EQ(read(round % 2 == 0 ? former : value),
                  counting(300, 1000 * thread + round + round % 2));
      }
    });
  }
}

TEST(Queue, KeepsQuickResultsOutOfTheBatchOfSlowWork) {
  const auto state = std::make_shared<vulkan::EngineState>(vulkan::choose_adapter(true));
  const auto batch_of_result = [&](double flops) {
    ir::Builder builder;
    compiler::Plan plan = compiler::plan_program(
        builder.finish({ir::iota(builder, DType::i32, 8) * 3}),
        state->device->adapter().capabilities, compiler::Specialisation::always);
    plan.dispatches.at(0).flops = flops;
    return vulkan::DeviceStorage::of(vulkan::load(state, plan)->run({})[0]).written_in_batch();
  };
  EXPECT_EQ(batch_of_result(1e6), 1);
  EXPECT_EQ(batch_of_result(1e6), 1);
  EXPECT_EQ(batch_of_result(1e11), 2);
  EXPECT_EQ(batch_of_result(1e6), 3);
}

TEST(CopyFamily, IsOneThatOnlyCopiesOrElseAnotherThatComputes) {
  constexpr VkQueueFlags kCopies = VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT;
  constexpr VkQueueFlags kComputes = VK_QUEUE_COMPUTE_BIT | kCopies;
  constexpr VkQueueFlags kDecodesVideo = 0x20 | kCopies;
  const auto chosen = [](const std::vector<VkQueueFlags>& kinds) {
    std::vector<VkQueueFamilyProperties> families;
    families.reserve(kinds.size());
    for (VkQueueFlags flags : kinds) families.push_back({.queueFlags = flags, .queueCount = 1});
    return vulkan::find_copy_family(families, 0);
  };
  EXPECT_EQ(chosen({kComputes, kDecodesVideo, kComputes, kCopies}), 3);
  EXPECT_EQ(chosen({kComputes, kDecodesVideo, kComputes}), 2);
  EXPECT_EQ(chosen({kComputes, kDecodesVideo}), std::nullopt);
}

}  // namespace
}  // namespace sterling::testing
