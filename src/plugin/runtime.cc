#include "plugin/runtime.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "plugin/tf_api.h"

namespace sterling::plugin {
namespace {

Runtime* the_runtime = nullptr;
pid_t owner = 0;

// A driver must not be unloaded under queued work. A forked child has no queue of its own.
void finish_queued_work() {
  if (getpid() != owner) return;
  try {
    the_runtime->device.engine().synchronize();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "sterling: %s\n", error.what());
  }
}

}  // namespace

void start_runtime(std::unique_ptr<Engine> engine) {
  // TensorFlow 2.16 aborts the process when a download fails.
  const bool defers_checks = !std::string_view(tf.TF_Version()).starts_with("2.16.");
  the_runtime = new Runtime(std::move(engine), defers_checks,
                            graph::parse_op_list(take_contents(tf.TF_GetAllOpList())));
  owner = getpid();
  std::atexit(finish_queued_work);
}

bool has_runtime() { return the_runtime != nullptr; }

Runtime& runtime() { return *the_runtime; }

}  // namespace sterling::plugin
