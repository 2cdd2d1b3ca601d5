// The self-test of a new driver, with faults planted in the driver's compiler.
#include <gmock/gmock.h>

#include <cstdlib>
#include <random>

#include "ir/error.h"
#include "ir/interpreter/interpreter.h"
#include "support/random.h"
#include "vulkan/pretend_gpu.h"
#include "vulkan/running.h"

namespace sterling::testing {
namespace {

using compiler::Instruction;
using compiler::KernelProgram;
using compiler::Op;
using ::testing::AllOf;
using ::testing::HasSubstr;

bool has(const KernelProgram& kernel, Op op) {
  return std::any_of(kernel.code.begin(), kernel.code.end(),
                     [&](const Instruction& each) { return each.op == op; });
}

KernelProgram with_op_as(const KernelProgram& kernel, Op from, Op to) {
  return rewritten(kernel, [&](Instruction instruction, const Emit& emit) {
    if (instruction.op == from) instruction.op = to;
    return emit(instruction);
  });
}

KernelProgram with_wrong_products(const KernelProgram& kernel) {
  return rewritten(kernel, [&](Instruction instruction, const Emit& emit) {
    if (instruction.op == Op::multiply_add) instruction.operand_ids[1] = instruction.operand_ids[0];
    if (instruction.op == Op::right_matrix) instruction.literal ^= 1;
    return emit(instruction);
  });
}

// Of the kernels without an exponential, only the largest tile has this much shared memory and
// this many threads.
bool is_largest_tile(const KernelProgram& kernel) {
  uint64_t words = 0;
  for (const Instruction& each : kernel.code)
    words += each.op == Op::shared_array ? each.literal * each.width : 0;
  return words > 4096 && kernel.threads == 256 && has(kernel, Op::multiply_add) &&
         !has(kernel, Op::round) && !has(kernel, Op::exp2);
}

Sample product_of(DType dtype) {
  SampleBuilder builder;
  const auto input = [&] {
    return builder.input(Random(1).literal({dtype, {256, 256}}, Data::whole));
  };
  const ir::Tensor x = input();
  return builder.finish({matmul(x, input())});
}

Sample rounded_by(ir::Prim prim) {
  SampleBuilder builder;
  return builder.finish({unary(prim, builder.input(Literal::of_real(DType::f32, 1.5)))});
}

class FirstUse : public ::testing::Test {
 protected:
  FirstUse() {
    adapter.info.name = formatted("GPU {}", std::random_device()());  // which no cache has seen
    adapter.needs_self_test = true;
  }

  // Opens an engine and uses it once.
  std::unique_ptr<Engine> started(const Sample& first = rounded_by(ir::Prim::floor)) {
    auto engine = open_engine_on(adapter, compiler::Specialisation::always);
    ::testing::internal::CaptureStderr();
    EXPECT_NO_THROW(engine->compile(first.program));
    warning = ::testing::internal::GetCapturedStderr();
    return engine;
  }

  static bool is_right(Engine& engine, const Sample& sample) {
    return results_of(engine, sample) == ir::evaluate(sample.program, sample.inputs);
  }

  vulkan::Adapter adapter = pretend_gpu();
  std::string warning;
};

TEST_F(FirstUse, APassIsSilentAndRememberedForThatDriver) {
  EXPECT_GT(started()->counters().compiles, 50);
  EXPECT_EQ(warning, "");
  EXPECT_EQ(started()->counters().compiles, 1);
  ++adapter.properties.driverVersion;
  const auto engine = open_engine_on(adapter, compiler::Specialisation::always);
  engine->limit_memory(1);  // it is tested again, and a lack of memory is not held against it
  EXPECT_THAT([&] { engine->compile(rounded_by(ir::Prim::floor).program); },
              ::testing::ThrowsMessage<Error>(HasSubstr("out of memory")));
}

TEST_F(FirstUse, AWrongTileIsTurnedOffAndAWrongPrimitiveRefused) {
  adapter.miscompile = [](const KernelProgram& kernel) {
    return with_op_as(is_largest_tile(kernel) ? with_wrong_products(kernel) : kernel, Op::ceil,
                      Op::floor);
  };
  const auto engine = started();
  EXPECT_THAT(warning, AllOf(HasSubstr("without tile 0."), HasSubstr("ceil: ")));
  EXPECT_EQ(warning.rfind("sterling:"), 0);
  EXPECT_TRUE(is_right(*engine, product_of(DType::f32)));
  EXPECT_THROW(engine->compile(rounded_by(ir::Prim::ceil).program), Unsupported);

  adapter.needs_self_test = false;
  EXPECT_FALSE(is_right(*started(), product_of(DType::f32)));
}

TEST_F(FirstUse, AWrongNativeExponentialIsDoneWithout) {
  adapter.miscompile = [](const KernelProgram& kernel) {
    return with_op_as(kernel, Op::exp2, Op::abs);
  };
  SampleBuilder builder;
  const ir::Tensor x = builder.input(Literal::of_real(DType::f16, 1.5));
  EXPECT_TRUE(is_right(*started(), builder.finish({exp(x)})));
  EXPECT_THAT(warning, HasSubstr("without the device's exponential."));
}

TEST_F(FirstUse, WrongMatrixUnitsAreTurnedOff) {
  if (!adapter.capabilities.matrix_units.has_float16) GTEST_SKIP() << "this device has none";
  adapter.miscompile = [](const KernelProgram& kernel) {
    return kernel.matrices ? with_wrong_products(kernel) : kernel;
  };
  const Sample product = product_of(DType::f16);
  EXPECT_TRUE(is_right(*started(product_of(DType::f32)), product_of(DType::f32)));
  EXPECT_EQ(warning, "");

  // That pass is remembered, but says nothing of the matrix units.
  EXPECT_TRUE(is_right(*started(product), product));
  EXPECT_THAT(warning, HasSubstr("without matrix units."));

  adapter.needs_self_test = false;
  EXPECT_FALSE(is_right(*started(product), product));
}

TEST(MatrixUnits, StayOffWhereTheyAreKnownToBeBad) {
  using vulkan::has_sound_matrix_units;
  EXPECT_TRUE(has_sound_matrix_units({vulkan::kNvidia, VK_DRIVER_ID_NVIDIA_PROPRIETARY, 32}));
  EXPECT_TRUE(has_sound_matrix_units({vulkan::kAmd, VK_DRIVER_ID_MESA_RADV, 32}));
  EXPECT_TRUE(has_sound_matrix_units({vulkan::kAmd, VK_DRIVER_ID_AMD_PROPRIETARY, 32, true}));
  EXPECT_FALSE(has_sound_matrix_units({vulkan::kAmd, VK_DRIVER_ID_AMD_PROPRIETARY, 32, false}));
  EXPECT_FALSE(
      has_sound_matrix_units({vulkan::kIntel, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, true}));
  EXPECT_TRUE(
      has_sound_matrix_units({vulkan::kIntel, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 16, true}));
}

TEST(MatrixUnits, AreTurnedOffByTheirSetting) {
  if (!vulkan::choose_adapter(true).capabilities.matrix_units.has_float16) GTEST_SKIP();
  setenv("STERLING_VULKAN_MATRIX_UNITS", "0", 1);
  EXPECT_FALSE(vulkan::choose_adapter(true).capabilities.matrix_units.has_float16);
  unsetenv("STERLING_VULKAN_MATRIX_UNITS");
}

}  // namespace
}  // namespace sterling::testing
