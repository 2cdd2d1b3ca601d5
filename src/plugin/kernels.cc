#include "plugin/kernels.h"

#include "graph/kernel_plan.h"
#include "plugin/node_kernel.h"
#include "plugin/runtime.h"
#include "plugin/special_kernels.h"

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

// With a `kSpecial` function, the kernel serves only to hold the node.
template <auto kSpecial>
void compute(void* opaque, TF_OpKernelContext* context) {
  const auto& kernel = *static_cast<const NodeKernel*>(opaque);
  KernelCall call(context);
  try {
    if constexpr (std::is_null_pointer_v<decltype(kSpecial)>) {
      kernel.compute(call);
    } else {
      kSpecial(kernel.node(), call);
    }
  } catch (...) {
    call.fail(kernel.node().op->name, current_error());
  }
}

void register_kernel(const graph::KernelDef& kernel, void (*function)(void*, TF_OpKernelContext*)) {
  TF_KernelBuilder* builder = tf.TF_NewKernelBuilder(kernel.op.c_str(), kernel.device.c_str(),
                                                     create_kernel, function, delete_kernel);
  checked(tf.TF_RegisterKernelBuilderWithKernelDef, graph::serialize(kernel).c_str(),
          "SterlingKernel", builder);
}

}  // namespace

void register_kernels() {
  const std::map<std::string, void (*)(void*, TF_OpKernelContext*)> special = {
      {"AssignVariableOp", compute<assign_variable>},
      {"SyncDevice", compute<sync_device>},
      {"_ParallelConcatStart", compute<start_parallel_concat>},
      {"_ParallelConcatUpdate", compute<update_parallel_concat>},
  };
  const auto is_special = [&](const std::string& op) { return special.contains(op); };
  const auto existing =
      graph::parse_kernel_list(take_contents(checked(tf.TF_GetAllRegisteredKernels)));
  for (const auto& kernel : graph::plan_kernels(runtime().ops, existing, is_special)) {
    register_kernel(kernel, is_special(kernel.op) ? special.at(kernel.op) : compute<nullptr>);
  }
}

}  // namespace sterling::plugin
