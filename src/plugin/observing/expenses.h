// Estimates how much of the program's time a guard's checks take from it. Use it on one thread.
#pragma once

#include <chrono>

#include "runtime/device.h"

namespace sterling::plugin {

class Expenses {
 public:
  using Seconds = std::chrono::duration<double>;

  explicit Expenses(const runtime::Device& device);

  // Starts a stretch of checking.
  void start();
  // How long to rest now, so that the stretch and the rest cost the program `share` of their time.
  Seconds rest_for(double share) const;

 private:
  using Clock = std::chrono::steady_clock;

  Seconds time_on_device(Seconds elapsed) const;

  const runtime::Device& device_;
  Clock::time_point since_ = Clock::now();
  double work_before_;
  Clock::time_point started_;
  runtime::Demand demand_at_start_;
};

}  // namespace sterling::plugin
