// Times the tiles of matrix products on this GPU, since the compiler's cost model was fitted on
// another. A thread does it once for each driver, some time after the first large product. Programs
// that are compiled later, and later processes, choose by those times. The bits are the same.
#pragma once

#include <condition_variable>
#include <thread>

#include "engine/vulkan/executable.h"

namespace sterling::vulkan {

class TileTimer {
 public:
  explicit TileTimer(std::shared_ptr<EngineState> state);
  TileTimer(const TileTimer&) = delete;
  TileTimer& operator=(const TileTimer&) = delete;
  ~TileTimer() { stop(); }

  compiler::Capabilities with_times(compiler::Capabilities device);
  // If `plan` has much work in products, arranges for the device's untimed tiles to be timed.
  void notice(const compiler::Plan& plan, const compiler::Capabilities& device);
  // Waits for the pipeline that is being built or the timing that is under way, and starts no more.
  void stop();

 private:
  void time_tiles(DType dtype, const compiler::Capabilities& device);
  // Returns false as soon as it is stopped.
  bool rest(std::chrono::duration<double> time);

  std::shared_ptr<EngineState> state_;
  PipelineStore store_;  // which keeps any bytes safely, for one driver
  std::string key_;

  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  compiler::TileSeconds seconds_;
  std::bitset<compiler::kTileKinds> is_arranged_;
  std::vector<std::thread> threads_;
};

}  // namespace sterling::vulkan
