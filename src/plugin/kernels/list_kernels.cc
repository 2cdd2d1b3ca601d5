#include "plugin/kernels/list_kernels.h"

#include <sstream>

#include "graph/cluster/list_placement.h"
#include "graph/proto/kernel_plan.h"
#include "ir/tensor_ops.h"
#include "plugin/gpu.h"
#include "plugin/kernels/kernel_call.h"
#include "plugin/kernels/registration.h"
#include "plugin/tensorflow/conflicts.h"
#include "plugin/tensorflow/platform.h"

namespace sterling::plugin {
namespace {

runtime::ProgramCache::Entry adding_program(const TensorView& element) {
  std::string key = "the sum of two elements of lists";
  add_to_key(key, element, /*with_contents=*/false);
  if (const std::optional<runtime::ProgramCache::Entry> known = current_gpu().programs.find(key))
    return *known;
  ir::Builder builder;
  const ir::Tensor first = builder.input(element.type().value());
  const ir::Trace trace{.outputs = {first + builder.input(first.type())}};
  return current_gpu().programs.insert(
      key, std::make_shared<runtime::CompiledProgram>(current_gpu().device, builder, trace));
}

// TensorFlow calls this for each element.
void add_elements(TF_OpKernelContext* context, TF_Tensor* a, TF_Tensor* b, TF_Tensor* sum) {
  try {
    const TensorView result = view_of(sum);
    require(view_of(b).shape == result.shape, "the lists have elements of shapes {} and {}",
            result.shape, view_of(b).shape);
    if (result.size == 0) return;
    const std::array terms = {value_of(view_of(a)), value_of(view_of(b))};
    const runtime::ProgramCache::Entry compiled = adding_program(result);
    const auto on = [&](runtime::Place place) {
      return compiled->run(terms, {.place = place}).outputs[0];
    };
    try {
      current_gpu().memory.bind(result.address, result.size, on(runtime::Place::device));
    } catch (const Unsupported&) {
      current_gpu().memory.bind(result.address, result.size, on(runtime::Place::host));
    }
  } catch (...) {
    KernelCall(context).fail("AddN", current_error());
  }
}

// Device memory is zeros until something is written to it.
void zero_element(TF_OpKernelContext* /*context*/, TF_Tensor* /*element*/, TF_Tensor* /*zeros*/) {}

template <auto kForEachElement, auto kCallback>
void compute(void* /*kernel*/, TF_OpKernelContext* context) {
  try {
    const CurrentGpu current(ordinal_of(context));
    checked(tf.*kForEachElement, context, kCallback);
  } catch (...) {
    KernelCall(context).fail("a TensorList", current_error());
  }
}

void register_list_kernel(const char* op, void (*function)(void*, TF_OpKernelContext*)) {
  register_stateless_kernel({.op = op,
                             .device = device_type(),
                             .constraints = {{"T", {graph::DataType::variant}}},
                             .label = graph::kListKernelLabel},
                            function);
}

}  // namespace

bool has_list_kernels() {
  int major = 0;
  int minor = 0;
  char dot = 0;
  std::istringstream(tf.TF_Version()) >> major >> dot >> minor;
  return std::pair(major, minor) >= std::pair(2, 22) && tf.TF_AddNVariant != nullptr &&
         tf.TF_ZerosLikeVariant != nullptr;
}

void register_list_kernels() {
  if (!has_list_kernels()) return;
  register_list_kernel("AddN", compute<&TfApi::TF_AddNVariant, add_elements>);
  register_list_kernel("ZerosLike", compute<&TfApi::TF_ZerosLikeVariant, zero_element>);
}

}  // namespace sterling::plugin
