// All that the library exports: what TensorFlow calls as it loads a plug-in, in the order given
// here, and the functions behind Python's `sterling` package.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "engine/select.h"
#include "graph/kernel_plan.h"
#include "plugin/cluster_kernel.h"
#include "plugin/graph_optimizer.h"
#include "plugin/kernels.h"
#include "plugin/platform.h"
#include "plugin/rivals.h"
#include "plugin/runtime.h"

#define STERLING_EXPORT extern "C" __attribute__((visibility("default")))

namespace sterling::plugin {
namespace {

int times_loaded = 0;
const char* device_type = nullptr;  // of the latest load
std::string reason_for_no_device = "TensorFlow has not loaded the plug-in";

// TensorFlow loads a library again if it finds it under a second path.
bool is_serving_load() { return has_runtime() && times_loaded == 1; }

void warn(const std::string& message) { std::fprintf(stderr, "sterling: %s\n", message.c_str()); }

// Differs for each load of each copy. TensorFlow takes only capitals and underscores.
const char* unused_name() {
  std::string name = "STERLING_IDLE_";
  for (auto rest = reinterpret_cast<uintptr_t>(&times_loaded) + times_loaded; rest > 0;
       rest /= 26) {
    name += static_cast<char>('A' + rest % 26);
  }
  return strdup(name.c_str());
}

void open_device() {
  const std::string setting = engine_setting();
  if (setting == "off") {
    reason_for_no_device = "STERLING_ENGINE is off";
    return;
  }
  try {
    load_tf_api();
    require_no_rival();
    std::unique_ptr<Engine> engine = open_engine(setting);
    register_cluster_op();
    start_runtime(std::move(engine));
  } catch (...) {
    reason_for_no_device = current_error().what();
    warn("no GPU device: " + reason_for_no_device);
  }
}

template <typename Function>
Function* python_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// Does nothing in a process without Python.
void import_python_module(const char* name, const char* risk_without) {
  const auto acquire_lock = python_function<int()>("PyGILState_Ensure");
  const auto release_lock = python_function<void(int)>("PyGILState_Release");
  const auto import_module = python_function<void*(const char*)>("PyImport_ImportModule");
  const auto clear_error = python_function<void()>("PyErr_Clear");
  if (!acquire_lock || !release_lock || !import_module || !clear_error) return;
  const int state = acquire_lock();
  if (import_module(name) == nullptr) {
    clear_error();
    warn(formatted("{} did not load, so {}", name, risk_without));
  }
  release_lock(state);
}

// Answers to Python are lines of a name, a tab and a value, and last until the thread's next call.
class Answer {
 public:
  template <typename T>
  void add(std::string_view name, const T& value) {
    text_ += formatted("{}\t{}\n", name, value);
  }
  const char* finish() {
    thread_local std::string kept;
    kept = std::move(text_);
    return kept.c_str();
  }

 private:
  std::string text_;
};

Stats current_stats() { return has_runtime() ? runtime().device.stats() : Stats(); }

}  // namespace

// A failure here would abort the process. To stand aside, the plug-in registers a platform without
// devices, under a name and a type that nothing else has.
STERLING_EXPORT void SE_InitPlugin(SE_PlatformRegistrationParams* params, TF_Status* /*status*/) {
  if (++times_loaded == 1) open_device();
  if (is_serving_load()) {
    device_type = graph::kDeviceType;
    describe_platform(*params, "STERLING", device_type, /*has_device=*/true);
    return;
  }
  device_type = unused_name();
  describe_platform(*params, device_type, device_type, /*has_device=*/false);
}

STERLING_EXPORT void TF_InitKernel() {
  if (!is_serving_load()) return;
  try {
    register_kernels();
    import_python_module("sterling._patches.without_xla", "jit_compile=True will fail on the GPU");
    import_python_module("sterling._patches.direct_eager_ops",
                         "only one thread at a time may run eager ops");
  } catch (...) {
    warn(formatted("some kernels are missing: {}", current_error().what()));
  }
}

STERLING_EXPORT void TF_InitGraph(TP_OptimizerRegistrationParams* params, TF_Status* /*status*/) {
  params->struct_size = TP_OPTIMIZER_REGISTRATION_PARAMS_STRUCT_SIZE;
  params->device_type = device_type;
  params->optimizer->struct_size = TP_OPTIMIZER_STRUCT_SIZE;
  params->optimizer->optimize_func = optimize_graph;
  params->optimizer_configs->struct_size = TP_OPTIMIZER_CONFIGS_STRUCT_SIZE;
  if (!is_serving_load()) return;
  // For any "GPU", these two produce cuDNN's layouts and fused ops.
  params->optimizer_configs->layout_optimizer = TF_TriState_Off;
  params->optimizer_configs->remapping = TF_TriState_Off;
}

STERLING_EXPORT const char* sterling_device() {
  Answer answer;
  if (has_runtime()) {
    const DeviceInfo& info = runtime().device.engine().info();
    answer.add("engine", info.engine);
    answer.add("name", info.name);
    answer.add("is_software", int{info.is_software});
    answer.add("memory_bytes", info.memory_bytes);
  } else {
    answer.add("reason", reason_for_no_device);
  }
  return answer.finish();
}

STERLING_EXPORT const char* sterling_counters() {
  const Stats stats = current_stats();
  Answer answer;
  answer.add("launches", stats.launches);
  answer.add("dispatches", stats.engine.dispatches);
  answer.add("compiles", stats.engine.compiles);
  answer.add("host_syncs", stats.host_syncs);
  answer.add("uploaded_bytes", stats.uploaded_bytes);
  answer.add("downloaded_bytes", stats.downloaded_bytes);
  answer.add("bytes_in_use", stats.engine.bytes_in_use);
  answer.add("peak_bytes", stats.engine.peak_bytes);
  return answer.finish();
}

STERLING_EXPORT const char* sterling_fallbacks() {
  Answer answer;
  for (const auto& [op, count] : current_stats().fallbacks) answer.add(op, count);
  return answer.finish();
}

// Each op with the arguments that it needs as host values.
STERLING_EXPORT const char* sterling_lowered_ops() {
  Answer answer;
  for (const auto& [op, lowering] : ops::registry()) {
    std::string arguments;
    for (const std::string& argument : lowering.host_inputs) arguments += argument + ' ';
    answer.add(op, arguments);
  }
  return answer.finish();
}

}  // namespace sterling::plugin
