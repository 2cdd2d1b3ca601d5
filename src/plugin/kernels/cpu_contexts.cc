#include "plugin/kernels/cpu_contexts.h"

#include <mutex>
#include <string_view>

#include "os/process.h"

namespace sterling::plugin {
namespace {

using namespace std::string_view_literals;

// ConfigProto { device_count: {"GPU": 0, "SGPU": 0} inter_op_parallelism_threads: 1 }
constexpr std::string_view kCpuOnlyConfig =
    "\x0a\x07\x0a\x03GPU\x10\x00\x0a\x08\x0a\x04SGPU\x10\x00\x28\x01"sv;
constexpr int64_t kRandomKernelsPerContext = 256;

std::shared_ptr<TFE_Context> new_context() {
  const Owned<TFE_ContextOptions> options(tf.TFE_NewContextOptions());
  checked(tf.TFE_ContextOptionsSetConfig, options.get(), kCpuOnlyConfig.data(),
          kCpuOnlyConfig.size());
  // A forked child lacks the context's threads, and would wait for them for ever.
  return {checked(tf.TFE_NewContext, options.get()),
          [owner = os::process_id()](TFE_Context* context) {
            if (os::process_id() == owner) tf.TFE_DeleteContext(context);
          }};
}

struct Contexts {
  const std::shared_ptr<TFE_Context> lasting = new_context();
  std::mutex mutex;
  std::shared_ptr<TFE_Context> for_random_kernels = lasting;
  int64_t random_kernels = 0;
};

Contexts* shared_contexts() {
  static auto* const contexts = new Contexts;  // kernels run until the process ends
  return contexts;
}

}  // namespace

TFE_Context* lasting_cpu_context() { return shared_contexts()->lasting.get(); }

CpuKernelSlot cpu_kernel_slot_for(const graph::NodeDef& node) {
  Contexts* const contexts = shared_contexts();
  if (!node.op->has_attribute("seed2")) return {contexts->lasting};
  const std::lock_guard lock(contexts->mutex);
  if (++contexts->random_kernels % kRandomKernelsPerContext == 0)
    contexts->for_random_kernels = new_context();
  return {contexts->for_random_kernels, contexts->random_kernels};
}

}  // namespace sterling::plugin
