// What is particular to the Vulkan engine at run time.
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/compiler.h"
#include "engine/vulkan/executable.h"
#include "engine/vulkan/queue/transfers.h"
#include "ir/error.h"
#include "ir/interpreter/interpreter.h"
#include "support/random.h"
#include "support/sample.h"
#include "vulkan/pretend_gpu.h"
#include "vulkan/running.h"

namespace sterling::testing {
namespace {

using compiler::Specialisation;
using ir::Combiner;
using ir::Tensor;
using ir::Tensors;
using ::testing::HasSubstr;

TEST(Specialisations, GiveTheSameBits) {
  Random random(1);
  SampleBuilder sample;
  const auto floats = [&](const Shape& shape) {
    return sample.input(random.literal({DType::f32, shape}, Data::ordinary));
  };
  const ir::Window window{{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}};
  const Tensors outputs = {
      matmul(floats({9, 3000}), floats({3000, 12})),
      matmul(floats({2, 700}), floats({700, 8})),
      conv_filter_grad(floats({4, 20, 20, 4}), {3, 3, 4, 8}, floats({4, 10, 10, 8}), window),
      reduce(Combiner::sum, floats({3, 70000}), {1}),
      reduce(Combiner::sum, floats({5, 333}), {1}),
      reduce(Combiner::sum, floats({30000, 8}), {0}),
      scan(Combiner::sum, floats({5000}), 0)};
  const Sample finished = sample.finish(outputs);
  const auto results = [&](Specialisation specialisation) {
    const auto engine = open_pretend_gpu(specialisation);
    std::vector<Bytes> all;
    for (const Buffer& buffer :
         start(*engine, *engine->compile(finished.program), finished.inputs)) {
      all.push_back(bytes_of(*engine, buffer));
    }
    return all;
  };
  const std::vector<Bytes> general = results(Specialisation::only_if_large);
  const std::vector<Bytes> specialised = results(Specialisation::always);
  for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(general[i] == specialised[i]) << i;
}

// On a device whose memory is so fast that the transforms always pay.
class Winograd : public ::testing::Test {
 protected:
  // A convolution with work after it, and both gradients: from the device, and from the host.
  static std::pair<std::vector<Literal>, std::vector<Literal>> results(
      const Shape& shape, int64_t channels, const Ints& low, const Ints& high, Data data) {
    vulkan::Adapter adapter = vulkan::choose_adapter(true);
    adapter.capabilities.products_per_element = 0;
    static const auto engine = vulkan::open_engine_on(adapter, Specialisation::always);
    const ir::Window window{{3, 3}, {1, 1}, {1, 1}, low, high};
    Random random(3);
    SampleBuilder builder;
    const auto floats = [&](const Shape& of) {
      return builder.input(random.literal({DType::f32, of}, data));
    };
    const Tensor x = floats(shape);
    const Tensor filter = floats({3, 3, shape[3], channels});
    const Tensor dy = floats(windowed_shape(shape, window, channels));
    const Sample sample = builder.finish({maximum(conv(x, filter, window) + floats({channels}), 0),
                                          conv_input_grad(shape, filter, dy, window),
                                          conv_filter_grad(x, filter.shape(), dy, window)});
    const auto executable = engine->compile(sample.program);
    EXPECT_THAT(executable->describe(),
                ::testing::AllOf(HasSubstr("conv (Winograd)"), HasSubstr("input_grad (Winograd)"),
                                 HasSubstr("filter_grad (Winograd)")));
    const std::vector<Literal> expected = ir::evaluate(sample.program, sample.inputs);
    std::vector<Literal> found;
    for (const Buffer& buffer : start(*engine, *executable, sample.inputs)) {
      found.emplace_back(expected[found.size()].type(), bytes_of(*engine, buffer));
    }
    return {found, expected};
  }
};

TEST_F(Winograd, IsExactOnWholeNumbers) {
  for (const auto& [found, expected] : {results({2, 8, 6, 8}, 12, {1, 1}, {1, 1}, Data::whole),
                                        results({3, 11, 13, 5}, 7, {0, 2}, {0, 1}, Data::whole),
                                        results({1, 9, 10, 6}, 8, {3, 0}, {4, 2}, Data::whole)}) {
    for (size_t i = 0; i < found.size(); ++i) {
      for (int64_t k = 0; k < found[i].size(); ++k) {
        ASSERT_EQ(found[i].real(k), expected[i].real(k))
            << found[i].type().shape.back() << " " << i;
      }
    }
  }
}

TEST_F(Winograd, RoundsAsFloat32Does) {
  const auto [found, expected] = results({2, 12, 12, 32}, 32, {1, 1}, {1, 1}, Data::ordinary);
  for (size_t i = 0; i < found.size(); ++i) {
    double error = 0;
    double norm = 0;
    for (int64_t k = 0; k < found[i].size(); ++k) {
      error += std::pow(found[i].real(k) - expected[i].real(k), 2);
      norm += std::pow(expected[i].real(k), 2);
    }
    // A direct sum of these 288 terms is off by about 3e-7.
    EXPECT_LT(std::sqrt(error / norm), 4e-7) << i;
  }
}

// Many levels, and dispatches of different sizes that make batches. Integers keep it exact.
ir::Program deep_program() {
  ir::Builder builder;
  Tensor x = builder.input({DType::i32, {8, 8}});
  Tensors outputs;
  for (int64_t i = 1; i <= 20; ++i) {
    x = matmul(x, builder.input(x.type())) + 1;
    outputs.push_back(builder.input({DType::i32, {i * 400}}) *
                      reshape(slice_axis(flatten(x), 0, 0, 1), {}));
  }
  return builder.finish(outputs);
}

TEST(Replays, EachSeesItsOwnInputsAndOutlivesTheExecutable) {
  const auto engine = vulkan::open_engine_on(vulkan::choose_adapter(true), Specialisation::always);
  const ir::Program program = deep_program();
  Random random(2);
  std::vector<std::pair<std::vector<Literal>, std::vector<Buffer>>> runs(40);
  auto executable = engine->compile(program);
  for (auto& [inputs, outputs] : runs) {
    for (const Type& type : program.inputs) inputs.push_back(random.literal(type, Data::ordinary));
    outputs = start(*engine, *executable, inputs);
  }
  executable = nullptr;
  for (const auto& [inputs, outputs] : runs) {
    const std::vector<Literal> expected = ir::evaluate(program, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(bytes_of(*engine, outputs[i]) == expected[i].bytes()) << "output " << i;
    }
  }
  EXPECT_LT(engine->counters().dispatches, 25 * runs.size());
  runs.clear();
  EXPECT_EQ(engine->counters().bytes_in_use, 0);
}

class SparseUpdates : public ::testing::TestWithParam<Specialisation> {
 protected:
  // Two tables that are updated from what they held, with repeated rows and rows out of range.
  static ir::Program program() {
    ir::Builder builder;
    const Tensor first = builder.input(table());
    const Tensor second = builder.input(table());
    const Tensor indices = builder.input({DType::i32, {100}});
    return builder.finish(
        {scatter(Combiner::sum, first, indices, gather(second, indices, 0)),
         scatter(Combiner::last, second, indices + 1, gather(first, indices, 0) + 1)});
  }

  static Type table() { return {DType::i32, {5000, 8}}; }

  static Literal indices(int64_t seed) {
    Ints rows;
    for (int64_t i = 0; i < 100; ++i)
      rows.push_back(i < 40 ? seed : i * i * (seed + 1) % 5100 - 50);
    return Literal::of_ints(DType::i32, rows);
  }

  struct Version {
    Buffer buffer;
    Literal expected;
  };

  Version make(uint64_t seed) {
    const Literal value = Random(seed).literal(table(), Data::ordinary);
    return {engine_->upload(value.bytes()), value};
  }

  std::pair<Version, Version> update(const Version& first, const Version& second, int64_t seed) {
    const std::vector<Literal> expected =
        ir::evaluate(program(), {first.expected, second.expected, indices(seed)});
    const std::array inputs = {first.buffer, second.buffer, engine_->upload(indices(seed).bytes())};
    const std::vector<Buffer> outputs = executable_->run(inputs);
    EXPECT_EQ(outputs.size(), 2);
    return {{outputs[0], expected[0]}, {outputs[1], expected[1]}};
  }

  bool holds(const Version& version) {
    return bytes_of(*engine_, version.buffer) == version.expected.bytes();
  }
  Engine& engine() const { return *engine_; }
  EngineCounters counters() const { return engine_->counters(); }

 private:
  std::unique_ptr<Engine> engine_ =
      vulkan::open_engine_on(vulkan::choose_adapter(true), GetParam());
  std::unique_ptr<Executable> executable_ = engine_->compile(program());
};

INSTANTIATE_TEST_SUITE_P(, SparseUpdates,
                         ::testing::Values(Specialisation::always, Specialisation::only_if_large));

TEST_P(SparseUpdates, CopyNoTableThatIsDropped) {
  auto tables = std::pair(make(1), make(2));
  for (int64_t i = 0; i < 5; ++i) tables = update(tables.first, tables.second, i);
  EXPECT_TRUE(holds(tables.first));
  EXPECT_TRUE(holds(tables.second));
  EXPECT_LT(counters().peak_bytes, 3 * table().bytes());
}

TEST_P(SparseUpdates, CopyNoTableThatTheProgramGoesOnToRead) {
  ir::Builder builder;
  const Tensor base = builder.input(table());
  const Tensor rows = builder.input({DType::i32, {100}});
  const Tensor updated =
      scatter(Combiner::sum, base, rows, broadcast_to(reshape(rows, {100, 1}), {100, 8}));
  const ir::Program program =
      builder.finish({updated, gather(updated, rows, 0), reduce(Combiner::sum, updated, {0})});
  const auto executable = engine().compile(program);
  const Version old = make(1);
  const std::array inputs = {old.buffer, engine().upload(indices(3).bytes())};
  const std::vector<Buffer> outputs = executable->run(inputs);
  EXPECT_LT(counters().peak_bytes, 2 * table().bytes());
  const std::vector<Literal> expected = ir::evaluate(program, {old.expected, indices(3)});
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(holds({outputs[i], expected[i]})) << i;
  EXPECT_TRUE(holds(old));
}

TEST_P(SparseUpdates, LeaveEveryEarlierValueAsItWas) {
  const Version shared = make(1);
  std::vector<Version> versions = {shared, shared, make(2)};
  const std::vector<std::pair<int, int>> picks = {{0, 1}, {3, 4}, {5, 6}, {2, 7},
                                                  {2, 3}, {9, 9}, {6, 2}};
  for (const auto& [first, second] : picks) {
    const auto [a, b] = update(versions[first], versions[second], first + second);
    versions.insert(versions.end(), {a, b});
  }
  for (size_t i = 0; i < versions.size(); ++i) EXPECT_TRUE(holds(versions[i])) << i;
}

TEST_P(SparseUpdates, ADownloadThatCannotRestoreATableWritesNothingLater) {
  const Version first = make(1);
  const Version second = make(2);
  const auto updated = update(first, second, 1);
  engine().synchronize();
  engine().limit_memory(1);
  std::vector<Buffer> ballast;
  EXPECT_THROW(while (true) ballast.push_back(engine().upload(first.expected.bytes())), Error);

  Bytes early(table().bytes());
  Bytes late(table().bytes());
  const std::array<Download, 2> both = {{{{updated.first.buffer, 0, early.size()}, early.data()},
                                         {{first.buffer, 0, late.size()}, late.data()}}};
  EXPECT_THROW(engine().download(both), Error);
  engine().synchronize();
  EXPECT_TRUE(early == Bytes(table().bytes()));
  ballast.clear();
  engine().limit_memory(UINT64_MAX);
  EXPECT_TRUE(holds(first));
}

TEST(Pipelines, AreBuiltOnceAndEvictedOnlyWhenUnheldAndOld) {
  const vulkan::LogicalDevice device(vulkan::choose_adapter(true));
  vulkan::Pipelines pipelines(device, /*spare=*/2);
  const auto get = [&](uint32_t number) {
    compiler::Kernel kernel(device.adapter().capabilities);
    kernel.write({0, DType::u32}, kernel.thread(), {kernel.u32(number)});
    const compiler::HashedKernel code = kernel.code(64);
    return pipelines.get({&code, 1})[0];
  };
  const vulkan::Pipelines::Held held = get(0);
  EXPECT_FALSE(pipelines.is_eviction_due());
  for (uint32_t number : {1, 2, 3, 4, 1, 0}) get(number);
  EXPECT_EQ(pipelines.built(), 5);
  ASSERT_TRUE(pipelines.is_eviction_due());
  pipelines.evict();
  EXPECT_FALSE(pipelines.is_eviction_due());
  for (uint32_t number : {0, 1, 4}) get(number);
  EXPECT_EQ(pipelines.built(), 5);
  for (uint32_t number : {2, 3}) get(number);
  EXPECT_EQ(pipelines.built(), 7);
}

TEST(Queue, SubmitsSlowWorkAtOnceAndCollectsQuickWork) {
  const auto state = std::make_shared<vulkan::EngineState>(vulkan::choose_adapter(true));
  vulkan::Queue& queue = state->queue;
  const auto lock = queue.lock();
  const Literal seven = Literal::of_integer(DType::i32, 7);
  const Buffer input = vulkan::upload(queue, seven.bytes());
  const auto waits_after = [&](double flops, double bytes) {
    ir::Builder builder;
    const Tensor x = builder.input({DType::i32, {}});
    compiler::Plan plan = compiler::plan_program(
        builder.finish({x * x}), state->device->adapter().capabilities, Specialisation::always);
    plan.dispatches.at(0).flops = flops;
    plan.dispatches.at(0).bytes = bytes;
    vulkan::load(state, plan)->run({&input, 1});
    return queue.has_unsubmitted_work();
  };
  EXPECT_TRUE(waits_after(1e6, 1e6));
  EXPECT_FALSE(waits_after(1e11, 1e6));
  EXPECT_FALSE(waits_after(1e6, 1e9));
  EXPECT_TRUE(waits_after(6e9, 1e6));
  EXPECT_FALSE(waits_after(6e9, 1e6));
}

}  // namespace
}  // namespace sterling::testing
