#include "plugin/kernels.h"

#include "graph/kernel_plan.h"
#include "plugin/node_kernel.h"
#include "plugin/runtime.h"

namespace sterling::plugin {
namespace {

void* create_kernel(TF_OpKernelConstruction* construction) {
  try {
    const auto node = take_contents(checked(tf.TF_OpKernelConstruction_GetNodeDef, construction));
    return new NodeKernel(graph::parse_node(node, runtime().ops));
  } catch (...) {
    const Owned<TF_Status> status(tf.TF_NewStatus());
    set_status(status.get(), current_error());
    tf.TF_OpKernelConstruction_Failure(construction, status.get());
    return nullptr;
  }
}

void delete_kernel(void* kernel) { delete static_cast<NodeKernel*>(kernel); }

void run_node(const NodeKernel& kernel, KernelCall& call) { kernel.compute(call); }

void assign_variable(const NodeKernel& kernel, KernelCall& call) {
  call.assign_variable(kernel.node().flag("validate_shape"));
}

void sync_device(const NodeKernel& /*kernel*/, KernelCall& /*call*/) {
  runtime().device.synchronize();
}

template <void (*kBody)(const NodeKernel&, KernelCall&)>
void compute(void* opaque, TF_OpKernelContext* context) {
  const auto& kernel = *static_cast<const NodeKernel*>(opaque);
  KernelCall call(context);
  try {
    kBody(kernel, call);
  } catch (...) {
    call.fail(kernel.node().op->name, current_error());
  }
}

auto compute_function_of(std::string_view op) {
  if (op == "AssignVariableOp") return compute<assign_variable>;
  if (op == "SyncDevice") return compute<sync_device>;
  return compute<run_node>;
}

}  // namespace

void register_kernels() {
  const auto existing =
      graph::parse_kernel_list(take_contents(checked(tf.TF_GetAllRegisteredKernels)));
  for (const auto& kernel : graph::plan_kernels(runtime().ops, existing, ops::registry())) {
    TF_KernelBuilder* builder =
        tf.TF_NewKernelBuilder(kernel.op.c_str(), kernel.device.c_str(), create_kernel,
                               compute_function_of(kernel.op), delete_kernel);
    checked(tf.TF_RegisterKernelBuilderWithKernelDef, graph::serialize(kernel).c_str(),
            "SterlingKernel", builder);
  }
}

}  // namespace sterling::plugin
