#include "engine/vulkan/first_use.h"

#include <cmath>
#include <set>
#include <thread>
#include <utility>

#include "ir/error.h"
#include "ir/tensor_ops.h"
#include "passes/rewrite.h"

namespace sterling::vulkan {
namespace {

using compiler::Capabilities;
using compiler::Specialisation;
using ir::Prim;
using ir::Tensor;

// Kernels that the compiler can do without.
struct Form {
  std::string name;
  Prim prim;
  ir::Program probe;
  Capabilities forcing;  // with which the probe gets this form, however small it is
  std::function<void(Capabilities&)> turn_off;
  Specialisation specialisation = Specialisation::always;
};

// One product fills its tiles. The other overruns them, and has a transposed operand.
ir::Program products(DType dtype) {
  ir::Builder builder;
  const auto input = [&](const Shape& shape) { return builder.input({dtype, shape}); };
  const int64_t depth = is_half(dtype) ? 256 : 64;  // which reaches the deepest tile
  return builder.finish({matmul(input({128, depth}), input({depth, 128})),
                         matmul(transpose(input({53, 131}), {1, 0}), input({53, 135}))});
}

ir::Program convolutions(int64_t groups) {
  ir::Builder builder;
  const auto input = [&](const Shape& shape) { return abs(builder.input({DType::f32, shape})); };
  const ir::Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, groups};
  const Shape image = {2, 9, 8, 16};
  const Shape filter = {3, 3, 16 / groups, 16};
  return builder.finish({conv(input(image), input(filter), window),
                         conv_input_grad(image, input(filter), input(image), window),
                         conv_filter_grad(input(image), filter, input(image), window)});
}

// Between them, the two half types try the kernels for many keys and for few.
ir::Program attention(DType dtype) {
  const int64_t keys = dtype == DType::f16 ? 326 : 70;
  ir::Builder builder;
  const auto input = [&](const Shape& shape) { return builder.input({dtype, shape}); };
  const Tensor scores = cast(matmul(input({2, 70, 16}), input({2, 16, keys})), DType::f32) * 0.25;
  const Tensor powers = exp(scores - reduce(ir::Combiner::max, scores, {2}, true));
  const Tensor weights = cast(powers / reduce(ir::Combiner::sum, powers, {2}, true), dtype);
  return builder.finish({matmul(weights, abs(input({2, keys, 16})))});
}

// Ties, subnormals and overflow. The bits are compared, since any tolerance would hide a fault.
ir::Program roundings() {
  ir::Builder builder;
  const Tensor x = builder.input({DType::f32, {64}});
  ir::Tensors results;
  for (double scale : {1 + 0x1p-11, 0x1.8p-23, 0x1.4p15})
    results.push_back(bitcast(cast(cast(x * scale, DType::f16), DType::f32), DType::u32));
  return builder.finish(results);
}

// Small, large and infinite arguments, and NaN where x is 0.
ir::Program coarse_functions() {
  ir::Builder builder;
  const Tensor x = builder.input({DType::f32, {64}});
  ir::Tensors results;
  for (double scale : {0.125, 5.0, 150.0, HUGE_VAL})
    results.push_back(cast(1 / (1 + exp(x * scale)), DType::bf16));
  return builder.finish(results);
}

// Each form is tried without the others, so that a fault is laid to the right one.
Capabilities without_forms(Capabilities device) {
  device.cores = 1;
  device.rounds_to_float16 = false;
  device.uses_coarse_math = false;
  device.matrix_units = {};
  device.retired_tiles.set();
  return device;
}

std::vector<Form> forms_but_matrix_units(const Capabilities& device) {
  std::vector<Form> forms;
  const auto add = [&](const std::string& name, Prim prim, ir::Program probe,
                       std::function<void(Capabilities&)> turn_off) -> Capabilities& {
    forms.push_back({name, prim, std::move(probe), without_forms(device), std::move(turn_off)});
    return forms.back().forcing;
  };
  for (int kind = 0; kind < compiler::kRegisterTileKinds; ++kind) {
    add(formatted("tile {}", kind), Prim::matmul, products(DType::f32), [=](Capabilities& kept) {
      kept.retired_tiles.set(kind);
    }).retired_tiles.reset(kind);
  }
  add("fused attention", Prim::matmul, attention(DType::f32),
      [](Capabilities& kept) { kept.fuses_attention = false; });
  add("Winograd's transforms", Prim::conv, convolutions(1), [](Capabilities& kept) {
    kept.uses_winograd = false;
  }).products_per_element = 0;
  add("depthwise blocks", Prim::conv, convolutions(16),
      [](Capabilities& kept) { kept.uses_depthwise_blocks = false; });
  if (device.rounds_to_float16) {
    add("the device's rounding to float16", Prim::cast, roundings(), [](Capabilities& kept) {
      kept.rounds_to_float16 = false;
    }).rounds_to_float16 = true;
  }
  add("the device's exponential", Prim::exp, coarse_functions(), [](Capabilities& kept) {
    kept.uses_coarse_math = false;
  }).uses_coarse_math = true;
  return forms;
}

std::vector<Form> forms_on_matrix_units(const Capabilities& device) {
  Capabilities forcing = without_forms(device);
  forcing.matrix_units = device.matrix_units;
  std::vector<Form> forms;
  const auto add = [&](ir::Program probe) -> Form& {
    forms.push_back({"matrix units", Prim::matmul, std::move(probe), forcing,
                     [](Capabilities& kept) { kept.matrix_units = {}; }});
    return forms.back();
  };
  for (DType dtype : {DType::f16, DType::bf16}) {
    if (!device.matrix_units.multiplies(dtype)) continue;
    for (int kind = compiler::kRegisterTileKinds; kind < compiler::kTileKinds; ++kind)
      add(products(dtype)).forcing.retired_tiles.reset(kind);
    add(products(dtype)).specialisation = Specialisation::only_if_huge;
    add(attention(dtype));
  }
  return forms;
}

Compile with(const CompileFor& compile, const Capabilities& capabilities, Specialisation how) {
  return [=](const ir::Program& program) { return compile(program, capabilities, how); };
}

// Nearly all of the time goes into the driver's compiler, which any number of threads may call.
size_t testing_threads() { return std::thread::hardware_concurrency(); }

// What the user must be told.
struct Failures {
  Faults faults;
  std::set<std::string> forms;
};

Failures turn_off_wrong_forms(const std::vector<Form>& forms, Engine& engine,
                              const CompileFor& compile, Capabilities& kept) {
  std::vector<Trial> trials;
  trials.reserve(forms.size());
  for (const Form& form : forms)
    trials.push_back({form.probe, with(compile, form.forcing, form.specialisation)});
  const std::vector<std::string> found = faults_in(trials, engine, testing_threads());
  Failures failures;
  for (size_t i = 0; i < forms.size(); ++i) {
    if (found[i].empty()) continue;
    forms[i].turn_off(kept);
    failures.forms.insert(forms[i].name);
    failures.faults.try_emplace(forms[i].prim, formatted("with {}, {}", forms[i].name, found[i]));
  }
  return failures;
}

void record_or_warn(const PassRecord& record, const Failures& failures, const DeviceInfo& device,
                    std::string consequence) {
  if (failures.faults.empty()) return record.write();
  for (const char* joint = " without "; const std::string& name : failures.forms)
    consequence += std::exchange(joint, ", ") + name;
  warn_of(failures.faults, device, consequence);
}

bool has_half_types(const ir::Program& program) {
  bool found = false;
  passes::for_each_node(program, [&](const ir::Program& /*holder*/, const ir::Node& node) {
    found = found || is_half(node.type.dtype);
  });
  return found;
}

}  // namespace

const Standing& FirstUse::standing_for(const ir::Program& program) {
  const bool may_use_matrix_units = has_half_types(program);
  const std::lock_guard lock(mutex_);
  if (!without_matrix_units_) without_matrix_units_ = test_all_but_matrix_units();
  if (!may_use_matrix_units) return *without_matrix_units_;
  if (!with_matrix_units_) with_matrix_units_ = test_matrix_units(*without_matrix_units_);
  return *with_matrix_units_;
}

Standing FirstUse::test_all_but_matrix_units() const {
  Standing standing{adapter_.capabilities};
  standing.capabilities.matrix_units = {};
  if (!adapter_.needs_self_test) return standing;
  const std::vector<Form> forms = forms_but_matrix_units(adapter_.capabilities);
  const PassRecord record = record_of("forms", forms.size());
  if (record.exists()) return standing;

  Failures failures = turn_off_wrong_forms(forms, engine_, compile_, standing.capabilities);
  for (Specialisation how : {Specialisation::only_if_large, Specialisation::always}) {
    for (const auto& [prim, fault] :
         test_primitives(engine_, with(compile_, standing.capabilities, how), testing_threads())) {
      if (!fault.empty()) failures.faults[prim] = standing.faults[prim] = fault;
    }
  }
  record_or_warn(record, failures, adapter_.info,
                 standing.faults.empty()
                     ? "Sterling goes on"
                     : "Ops that need them will run on the CPU, and Sterling goes on");
  return standing;
}

Standing FirstUse::test_matrix_units(Standing standing) const {
  standing.capabilities.matrix_units = adapter_.capabilities.matrix_units;
  if (!adapter_.needs_self_test) return standing;
  const std::vector<Form> forms = forms_on_matrix_units(adapter_.capabilities);
  const PassRecord record = record_of("forms on matrix units", forms.size());
  if (forms.empty() || record.exists()) return standing;

  record_or_warn(record, turn_off_wrong_forms(forms, engine_, compile_, standing.capabilities),
                 adapter_.info, "Sterling goes on");
  return standing;
}

PassRecord FirstUse::record_of(std::string_view forms, size_t count) const {
  return {adapter_.info,
          formatted("driver {}, {} {}", to_string(hash_of(driver_of(adapter_))), count, forms)};
}

}  // namespace sterling::vulkan
