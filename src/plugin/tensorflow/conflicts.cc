#include "plugin/tensorflow/conflicts.h"

#include <filesystem>
#include <vector>

#include "graph/proto/kernel_plan.h"
#include "os/libraries.h"
#include "os/paths.h"
#include "os/settings.h"
#include "plugin/python/interpreter.h"
#include "plugin/tensorflow/tf_api.h"

namespace sterling::plugin {
namespace {

namespace fs = std::filesystem;

const char* chosen_type = graph::kGpu;

bool has_kernel(const char* op, std::string_view type) {
  const std::string kernels = take_contents(checked(tf.TF_GetRegisteredKernelsForOp, op));
  for (const graph::KernelDef& kernel : graph::parse_kernel_list(kernels)) {
    if (kernel.device == type) return true;
  }
  return false;
}

bool is_taken(std::string_view type) {
  return has_kernel("MatMul", type) || has_kernel("AssignVariableOp", type);
}

// TensorFlow loads every library of its plug-in folder, and then the library or folder that
// TF_PLUGGABLE_DEVICE_LIBRARY_PATH names.
std::vector<fs::path> libraries_to_be_loaded(const fs::path& own) {
  std::vector<fs::path> paths;
  const auto add_folder = [&](const fs::path& folder) {
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(folder, unreadable)) paths.push_back(entry);
  };
  if (own.parent_path().filename() != "tensorflow-plugins") return paths;
  add_folder(own.parent_path());
  if (const fs::path named = os::settings::plugin_path(); !named.empty()) {
    paths.emplace_back(named);
    add_folder(named);
  }
  return paths;
}

bool is_device_plugin(const fs::path& path) {
  try {
    return os::Library::load(path, os::Library::Binding::lazy).find("SE_InitPlugin") != nullptr;
  } catch (const std::runtime_error&) {
    return false;  // a plug-in folder may hold files that are not libraries
  }
}

}  // namespace

void choose_device_type() {
  const fs::path own = os::own_path();
  for (const fs::path& path : libraries_to_be_loaded(own)) {
    std::error_code missing;
    if (!fs::equivalent(path, own, missing) && is_device_plugin(path)) {
      fail(ErrorCode::failed_precondition,
           "another device plug-in is present ({}); remove it to use this one", os::text_of(path));
    }
  }
  if (!is_taken(graph::kGpu)) return;
  // CUDA's kernels cannot be unregistered, and would crash on this device if it had their type.
  const std::string cuda = call_python("sterling._cuda", "state");
  if (cuda == "usable") {
    fail(ErrorCode::failed_precondition,
         "this TensorFlow has CUDA's driver and libraries, so the GPU is left to CUDA");
  }
  if (cuda != "unusable" || is_taken(graph::kGpuBesideCuda)) {
    fail(ErrorCode::failed_precondition,
         "this TensorFlow already has GPU kernels, from a ROCm build or from another plug-in");
  }
  chosen_type = graph::kGpuBesideCuda;
}

const char* device_type() { return chosen_type; }

}  // namespace sterling::plugin
