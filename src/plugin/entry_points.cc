// The functions that TensorFlow calls as it loads a plug-in, in the order of the calls.
#include "plugin/entry_points.h"

#include <cstdio>

#include "graph/proto/kernel_plan.h"
#include "os/process.h"
#include "os/settings.h"
#include "plugin/gpu.h"
#include "plugin/kernels/cluster_kernel.h"
#include "plugin/kernels/list_kernels.h"
#include "plugin/kernels/registration.h"
#include "plugin/kernels/transfer_kernels.h"
#include "plugin/observing/observer.h"
#include "plugin/python/interpreter.h"
#include "plugin/tensorflow/conflicts.h"
#include "plugin/tensorflow/graph_optimizer.h"
#include "plugin/tensorflow/platform.h"
#include "plugin/tensorflow/profiler.h"

namespace sterling::plugin {
namespace {

int times_loaded = 0;
const char* loaded_type = nullptr;  // of the latest load
std::string refusal = "TensorFlow has not loaded the plug-in";

// TensorFlow loads a library again if it finds it under a second path.
bool is_serving_load() { return !gpus().empty() && times_loaded == 1; }

void warn(const std::string& message) { std::fprintf(stderr, "sterling: %s\n", message.c_str()); }

// Returns a platform name that differs for each load of each copy of the library. TensorFlow
// accepts only capitals and underscores.
const char* unused_name() {
  std::string name = "STERLING_IDLE_";
  for (auto rest = reinterpret_cast<uintptr_t>(&times_loaded) + times_loaded; rest > 0;
       rest /= 26) {
    name += static_cast<char>('A' + rest % 26);
  }
  return (new std::string(name))->c_str();  // TensorFlow keeps the pointer
}

void open_device() {
  const std::string setting = os::settings::engine();
  if (setting == "off") {
    refusal = "STERLING_ENGINE is off";
    return;
  }
  try {
    load_tf_api();
    choose_device_type();
    register_cluster_op();
    open_gpus(setting);
  } catch (...) {
    refusal = current_error().what();
    warn("no GPU device: " + refusal);
  }
}

// Each module of sterling._patches, with what goes wrong without it.
constexpr std::pair<const char*, const char*> kPatches[] = {
    {"without_xla", "jit_compile=True will fail on the GPU"},
    {"without_cuda", "Keras and CTC loss will take paths that are meant for CUDA"},
    {"plain_recurrence", "an LSTM or GRU may fail, or give zeros at masked steps"},
    {"distinct_ctc_loops", "a second model with CTC loss will be slow"},
    {"saved_gru_order", "a GRU that was exported beside CUDA will give wrong results"},
    {"soft_sessions", "a Session cannot pin old-style variables to the GPU"},
    {"spare_copy_streams", "a function with a loop will fail beside TensorFlow 2.17"},
    {"direct_eager_ops", "only one thread at a time may run eager ops"},
    {"direct_uploads", "numpy arrays will reach the GPU slowly"},
    {"direct_downloads", "small results will leave the GPU slowly"},
    {"host_dlpack", "other libraries cannot take tensors through DLPack"},
    {"late_errors", "an error about bad data may also name the op that read the result"},
    {"interruptible_logs", "Keras may ignore Ctrl-C"},
    {"interruptible_loops", "Ctrl-C may end a loop with a RuntimeError"},
    {"overlapped_steps", "the GPU will idle between the steps of Keras's fit"},
    {"rehearsed_steps", "the first step of Keras's fit will be slower"},
    {"host_arrays", "the arrays that Keras's fit is given must fit in the GPU's memory"},
    {"unfolded_ones", "a causal mask will be built on the host"},
    {"uneven_strategies", "a strategy may wait for an integrated GPU without a warning"},
    {"forks", "a forked process cannot run TensorFlow ops"},
    {"config_calls", "tf.config's calls on memory and determinism will not reach the GPU"},
};

void import_patch(const char* name, const char* risk) {
  const std::string module = formatted("sterling._patches.{}", name);
  if (!import_python_module(module.c_str()))
    warn(formatted("{} did not load, so {}", module, risk));
}

void import_patches() {
  if (std::string_view(device_type()) != graph::kGpu)
    import_patch("gpu_alias", "programs will not find the device under the name GPU");
  for (const auto& [name, risk] : kPatches) import_patch(name, risk);
}

void observe_if_asked() {
  std::string setting = os::settings::observer();
  if (setting.starts_with("guard") || (setting.empty() && os::settings::asks_for_guard())) {
    setting = call_python("sterling._checking.guard", "start");
    if (setting.empty()) warn("this process is not being checked");
  }
  if (setting.empty()) return;
  try {
    observe(setting);
    const auto stop = [] { observe(""); };
    when_python_ends(stop);
    os::call_at_exit(stop);
  } catch (...) {
    warn(formatted("this process cannot be checked or explained: {}", current_error().what()));
  }
}

void tell_any_observer_of_no_device() {
  const std::string setting = os::settings::observer();
  try {
    if (!setting.empty()) tell_of_no_device(setting, refusal);
  } catch (...) {
    warn(formatted("this process cannot be checked or explained: {}", current_error().what()));
  }
}

}  // namespace

const std::string& reason_for_no_device() { return refusal; }

// TensorFlow aborts the process if this function reports a failure. So a plug-in that cannot serve
// registers a platform without devices, under a name and a type that nothing else has.
STERLING_EXPORT void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* /*status*/) {
  if (++times_loaded == 1) open_device();
  if (is_serving_load()) {
    loaded_type = device_type();
    describe_platform(*params, "STERLING", loaded_type, /*has_device=*/true);
    return;
  }
  loaded_type = unused_name();
  describe_platform(*params, loaded_type, loaded_type, /*has_device=*/false);
}

STERLING_EXPORT void TF_InitKernel() {
  if (gpus().empty()) tell_any_observer_of_no_device();
  if (!is_serving_load()) return;
  observe_if_asked();
  try {
    register_kernels();
    register_list_kernels();
    register_transfer_kernels();
    import_patches();
  } catch (...) {
    warn(formatted("some kernels are missing: {}", current_error().what()));
  }
}

STERLING_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* /*status*/) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = loaded_type;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = optimize_graph;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  if (!is_serving_load()) return;
  // For any device of type "GPU", these two passes produce cuDNN's layouts and fused ops.
  params->optimizer_configs->layout_optimizer = TF_TriState_Off;
  params->optimizer_configs->remapping = TF_TriState_Off;
  // This pass swaps a function for its CUDA variant, as for CTC loss and Keras 2's LSTM and GRU.
  params->optimizer_configs->implementation_selector = TF_TriState_Off;
}

STERLING_EXPORT void TF_InitProfiler(TF_ProfilerRegistrationParams* params, TF_Status* /*status*/) {
  describe_profiler(*params, loaded_type, is_serving_load());
}

}  // namespace sterling::plugin
