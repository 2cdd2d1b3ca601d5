#include "graph/proto/kernel_plan.h"

#include <algorithm>
#include <optional>

#include "ops/registry.h"
#include "ops/widened_forms.h"

namespace sterling::graph {
namespace {

using Names = std::initializer_list<std::string_view>;

struct ExistingKernels {
  std::vector<const KernelDef*> cpu;
  std::vector<const KernelDef*> device;  // for the device's type, or for any device
};

bool starts_with_one_of(std::string_view name, Names prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

const DataTypes& numeric_types() {
  static const DataTypes kTypes = [] {
    DataTypes types(kRealTypes.begin(), kRealTypes.end());
    types.insert({DataType::complex64, DataType::complex128});
    return types;
  }();
  return kTypes;
}

// Ops on variables must run where their variable lives, so TensorFlow cannot move them to the CPU.
bool is_variable_op(const OpDef& op) {
  return !op.inputs.empty() && op.inputs[0].type == DataType::resource &&
         starts_with_one_of(op.name, {"Assign", "ResourceApply", "ResourceCountUpTo",
                                      "ResourceGather", "ResourceScatter", "ResourceSparseApply",
                                      "ResourceStridedSliceAssign", "Rng", "Stateful"});
}

bool is_numeric(const OpDef::Argument& argument) {
  return !argument.is_ref &&
         (argument.type == DataType::invalid || numeric_types().contains(argument.type));
}

// Whether a copy of the node in another context gives the same results and has no other effect.
bool can_run_elsewhere(const OpDef& op) {
  const bool has_hidden_effects =
      starts_with_one_of(op.name, {"_", "Inplace", "PyFunc", "Unbatch"}) ||
      is_one_of(op.name, {"Batch", "CustomAggregator", "ImmutableConst", "ParallelConcat"});
  const bool state_is_harmless = !op.is_stateful || op.has_attribute("seed2") ||
                                 starts_with_one_of(op.name, {"CheckNumerics", "Empty"});
  return !has_hidden_effects && !op.is_removed && state_is_harmless && !op.calls_functions() &&
         !op.inputs.empty() && !op.outputs.empty() &&
         std::all_of(op.inputs.begin(), op.inputs.end(), is_numeric) &&
         std::all_of(op.outputs.begin(), op.outputs.end(), is_numeric);
}

// For each type attribute, the numeric types that some CPU kernel takes.
std::map<std::string, DataTypes> cpu_types(const OpDef& op, const ExistingKernels& existing) {
  std::map<std::string, DataTypes> constraints;
  for (const OpDef::Attribute& attribute : op.attributes) {
    if (attribute.kind != "type" && attribute.kind != "list(type)") continue;
    DataTypes& types = constraints[attribute.name];
    if (existing.cpu.empty()) types = numeric_types();
    for (const KernelDef* kernel : existing.cpu) {
      const auto found = kernel->constraints.find(attribute.name);
      for (DataType type : found == kernel->constraints.end() ? numeric_types() : found->second) {
        if (numeric_types().contains(type)) types.insert(type);
      }
    }
  }
  return constraints;
}

void add_widened_types(KernelDef& kernel) {
  for (auto& [attribute, types] : kernel.constraints) {
    for (DType half : {DType::f16, DType::bf16}) {
      if (types.contains(DataType::f32) && ops::is_widened(kernel.op, half))
        types.insert(kRealTypes[static_cast<size_t>(half)]);
    }
  }
}

// TensorFlow has host-memory kernels for the index types of some ops. Takes those types out of
// `kernel`, or returns false if TensorFlow has a device kernel for any other type.
bool yield_to_existing(KernelDef& kernel, const ExistingKernels& existing) {
  for (const KernelDef* other : existing.device) {
    const auto served = other->constraints.find("T");
    if (served == other->constraints.end()) return false;
    for (DataType type : served->second) {
      if (type != DataType::i32 && type != DataType::i64) return false;
      kernel.constraints["T"].erase(type);
    }
  }
  return true;
}

std::vector<std::string> all_arguments(const OpDef& op) {
  std::set<std::string> names;
  for (const OpDef::Argument& input : op.inputs) names.insert(input.name);
  for (const OpDef::Argument& output : op.outputs) names.insert(output.name);
  return {names.begin(), names.end()};
}

std::vector<std::string> handles_and(std::vector<std::string> names, const OpDef& op) {
  for (const OpDef::Argument& input : op.inputs) {
    if (input.type == DataType::resource) names.push_back(input.name);
  }
  return names;
}

std::optional<KernelDef> plan_kernel(const OpDef& op, const ExistingKernels& existing,
                                     const std::string& device_type, bool is_special) {
  const bool collides = std::any_of(existing.device.begin(), existing.device.end(),
                                    [&](const KernelDef* k) { return k->device == device_type; });
  KernelDef kernel{.op = op.name,
                   .device = device_type,
                   .constraints = cpu_types(op, existing),
                   .priority = collides ? 1 : 0};
  // TensorFlow's own kernels for XLA's ops crash on a plug-in, whatever the type.
  const bool is_xla = collides && op.name.starts_with("Xla");
  if (is_xla) kernel.constraints.clear();

  if (const auto lowering = ops::registry().find(op.name); lowering != ops::registry().end()) {
    kernel.host_arguments = handles_and(lowering->second.host_inputs, op);
    add_widened_types(kernel);
  } else if (is_special) {
    kernel.host_arguments = handles_and({}, op);
  } else if (is_xla || is_variable_op(op) ||
             (!existing.cpu.empty() && can_run_elsewhere(op) &&
              yield_to_existing(kernel, existing))) {
    // These kernels compute on the host. Their arguments stay in host memory, so two such nodes in
    // a row need no transfer.
    kernel.host_arguments = all_arguments(op);
  } else {
    return std::nullopt;
  }
  for (const auto& [attribute, types] : kernel.constraints) {
    if (types.empty()) return std::nullopt;
  }
  return kernel;
}

// The in-place ops change a tensor that Identity must share with them. TensorFlow's Identity keeps
// int32 in host memory, so int32 gets a kernel of its own that does the same.
KernelDef split_off_int32(KernelDef& kernel, const OpDef& op) {
  KernelDef on_host = kernel;
  kernel.constraints.begin()->second.erase(DataType::i32);
  on_host.constraints.begin()->second = {DataType::i32};
  on_host.host_arguments = all_arguments(op);
  return on_host;
}

// BatchMatMulV3's three types cannot be mixed freely. It gets the CPU's combinations and, as on
// CUDA, a float32 result from half-precision operands.
std::vector<KernelDef> by_combination_of_types(const KernelDef& kernel,
                                               const ExistingKernels& existing) {
  std::set<std::map<std::string, DataTypes>> combinations;
  for (const KernelDef* on_cpu : existing.cpu) combinations.insert(on_cpu->constraints);
  for (DataType half : {DataType::f16, DataType::bf16}) {
    combinations.insert({{"Ta", {half}}, {"Tb", {half}}, {"Tout", {DataType::f32}}});
  }
  std::vector<KernelDef> kernels;
  for (const auto& types : combinations) kernels.emplace_back(kernel).constraints = types;
  return kernels;
}

}  // namespace

std::vector<KernelDef> plan_kernels(const OpDefs& ops, const std::vector<KernelDef>& existing,
                                    const std::string& device_type,
                                    const std::function<bool(const std::string&)>& is_special) {
  std::map<std::string_view, ExistingKernels> by_op;
  for (const KernelDef& kernel : existing) {
    if (!kernel.label.empty()) continue;
    if (kernel.device == "CPU") by_op[kernel.op].cpu.push_back(&kernel);
    if (is_one_of(kernel.device, {device_type, "DEFAULT"})) {
      by_op[kernel.op].device.push_back(&kernel);
    }
  }
  std::vector<KernelDef> kernels;
  for (const auto& [name, op] : ops) {
    std::optional<KernelDef> kernel = plan_kernel(op, by_op[name], device_type, is_special(name));
    if (!kernel) continue;
    if (name == "BatchMatMulV3") {
      const std::vector<KernelDef> combinations = by_combination_of_types(*kernel, by_op[name]);
      kernels.insert(kernels.end(), combinations.begin(), combinations.end());
      continue;
    }
    if (starts_with_one_of(name, {"_ParallelConcat", "Inplace"}))
      kernels.push_back(split_off_int32(*kernel, op));
    kernels.push_back(std::move(*kernel));
  }
  return kernels;
}

}  // namespace sterling::graph
