#include "plugin/kernels/registration.h"

#include "graph/cluster/cluster_writer.h"
#include "graph/proto/kernel_plan.h"
#include "ops/random/cpu_shards.h"
#include "plugin/gpu.h"
#include "plugin/kernels/cluster_kernel.h"
#include "plugin/kernels/cpu_threads.h"
#include "plugin/kernels/node_kernel.h"
#include "plugin/kernels/special_kernels.h"
#include "plugin/tensorflow/conflicts.h"
#include "plugin/tensorflow/platform.h"
#include "plugin/tensorflow/profiler.h"

namespace sterling::plugin {
namespace {

// Rejects the attributes that the CPU's kernels reject when they are constructed, so that the error
// comes before any node of the graph has run.
void check_attributes(const graph::NodeDef& node) {
  const auto lowering = ops::registry().find(node.op->name);
  if (lowering == ops::registry().end()) return;
  if (lowering->second.draws_random && engines().is_deterministic()) {
    require(node.integer("seed") != 0 || node.integer("seed2") != 0,
            "When determinism is enabled, random ops must have a seed specified");
  }
  if (lowering->second.check_attributes)
    lowering->second.check_attributes(node.decoded_attributes());
}

template <typename Kernel>
void* create_kernel(TF_OpKernelConstruction* construction) {
  try {
    const auto node = take_contents(checked(tf.TF_OpKernelConstruction_GetNodeDef, construction));
    graph::NodeDef parsed = graph::parse_node(node, current_gpu().ops);
    check_attributes(parsed);
    return new Kernel(std::move(parsed), Subject(node));
  } catch (...) {
    const Owned<TF_Status> status(tf.TF_NewStatus());
    set_status(status.get(), current_error());
    tf.TF_OpKernelConstruction_Failure(construction, status.get());
    return nullptr;
  }
}

template <typename Kernel>
void delete_kernel(void* kernel) {
  delete static_cast<Kernel*>(kernel);
}

// If `kSpecial` is a function, it runs in place of Kernel::compute, and Kernel only holds the node.
template <typename Kernel, auto kSpecial>
void compute(void* opaque, TF_OpKernelContext* context) {
  const auto& kernel = *static_cast<const Kernel*>(opaque);
  KernelCall call(context);
  try {
    engines().require_own();
    const CurrentGpu current(ordinal_of(context));
    const ProfiledCall profiled(kernel.subject().definition);
    if constexpr (std::is_null_pointer_v<decltype(kSpecial)>) {
      kernel.compute(call);
    } else {
      kSpecial(kernel.node(), call);
    }
  } catch (...) {
    call.fail(kernel.op(), current_error());
  }
}

template <typename... Functions>
void register_functions(const graph::KernelDef& kernel, Functions... create_compute_delete) {
  checked(
      tf.TF_RegisterKernelBuilderWithKernelDef, graph::serialize(kernel).c_str(), "SterlingKernel",
      tf.TF_NewKernelBuilder(kernel.op.c_str(), kernel.device.c_str(), create_compute_delete...));
}

template <typename Kernel, auto kSpecial = nullptr>
void register_kernel(const graph::KernelDef& kernel) {
  register_functions(kernel, create_kernel<Kernel>, compute<Kernel, kSpecial>,
                     delete_kernel<Kernel>);
}

}  // namespace

void register_stateless_kernel(const graph::KernelDef& kernel,
                               void (*compute)(void*, TF_OpKernelContext*)) {
  register_functions(kernel, nullptr, compute, nullptr);
}

void register_kernels() {
  ops::set_thread_counter(count_cpu_threads);
  const std::map<std::string, void (*)(const graph::KernelDef&)> special = {
      {"AssignVariableOp", register_kernel<NodeKernel, assign_variable>},
      {"InplaceAdd", register_kernel<NodeKernel, update_in_place>},
      {"InplaceSub", register_kernel<NodeKernel, update_in_place>},
      {"InplaceUpdate", register_kernel<NodeKernel, update_in_place>},
      {"SyncDevice", register_kernel<NodeKernel, sync_device>},
      {"_ParallelConcatStart", register_kernel<NodeKernel, start_parallel_concat>},
      {"_ParallelConcatUpdate", register_kernel<NodeKernel, update_parallel_concat>},
  };
  const auto is_special = [&](const std::string& op) { return special.contains(op); };
  const auto existing =
      graph::parse_kernel_list(take_contents(checked(tf.TF_GetAllRegisteredKernels)));
  for (const auto& kernel :
       graph::plan_kernels(current_gpu().ops, existing, device_type(), is_special)) {
    (is_special(kernel.op) ? special.at(kernel.op) : register_kernel<NodeKernel>)(kernel);
  }
  const auto& in_host_memory = graph::ClusterSignature::kInHostMemory;
  register_kernel<ClusterKernel>(
      {.op = graph::kClusterOp,
       .device = device_type(),
       .host_arguments = {in_host_memory.begin(), in_host_memory.end()}});
}

}  // namespace sterling::plugin
