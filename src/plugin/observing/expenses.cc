#include "plugin/observing/expenses.h"

#include <algorithm>
#include <thread>

namespace sterling::plugin {
namespace {

// About what a laptop's bus and driver manage.
constexpr double kUploadedBytesPerSecond = 4e9;
constexpr double kDownloadedBytesPerSecond = 8e9;
constexpr double kSecondsPerLaunch = 1e-3;

}  // namespace

Expenses::Expenses(const runtime::Device& device)
    : device_(device), work_before_(device.launched_work()) {}

void Expenses::start() {
  started_ = Clock::now();
  demand_at_start_ = runtime::demand_of_this_thread();
}

// Time on the device counts as if the program had stood still. The rest takes up one core.
Expenses::Seconds Expenses::rest_for(double share) const {
  const Seconds elapsed = Clock::now() - started_;
  const Seconds on_device = time_on_device(elapsed);
  const double cores = std::max(std::thread::hardware_concurrency(), 1U);
  return (on_device + (elapsed - on_device) / cores) / share - elapsed;
}

// The clock cannot tell, as a check also waits behind the program's steps. But the device is at
// least as fast as it has been at the program's work.
Expenses::Seconds Expenses::time_on_device(Seconds elapsed) const {
  const runtime::Demand now = runtime::demand_of_this_thread();
  const double seconds_per_work = Seconds(Clock::now() - since_).count() /
                                  std::max(device_.launched_work() - work_before_, 1.0);
  const auto grown = [&](uint64_t runtime::Demand::*count) {
    return static_cast<double>(now.*count - demand_at_start_.*count);
  };
  const Seconds estimate{(now.work - demand_at_start_.work) * seconds_per_work +
                         grown(&runtime::Demand::launches) * kSecondsPerLaunch +
                         grown(&runtime::Demand::uploaded_bytes) / kUploadedBytesPerSecond +
                         grown(&runtime::Demand::downloaded_bytes) / kDownloadedBytesPerSecond};
  return std::min(estimate, elapsed);
}

}  // namespace sterling::plugin
