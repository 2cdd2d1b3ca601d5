// One call of a kernel, kept for checking. Values never change, so keeping them copies nothing.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "plugin/observing/channel.h"
#include "runtime/value.h"

namespace sterling::plugin {

// A HostTensor that may still be on the device.
struct HeldTensor {
  std::string role;
  std::string tag;
  TF_DataType dtype{};
  Type type;
  runtime::Value value;
};

// Throws Unsupported for a dtype that the IR lacks.
HeldTensor held(const HostTensor& tensor);

// Brings tensors to the host, into the memory of its last download if nobody holds that any more.
// New memory would cost a page fault for every page of a model, in every step.
class TensorReader {
 public:
  // Waits for the device, and throws if a check that a tensor depends on has failed. Any thread may
  // call it.
  std::vector<HostTensor> downloaded(const std::vector<HeldTensor>& tensors);

 private:
  std::shared_ptr<std::string> room_for(size_t bytes);

  std::mutex mutex_;
  std::shared_ptr<std::string> room_;
};

inline HostTensor downloaded(const HeldTensor& tensor) {
  return TensorReader().downloaded({tensor})[0];
}

struct Sample {
  int64_t subject = 0;
  std::string definition;
  int gpu = 0;
  std::vector<HeldTensor> tensors;  // variables, inputs, outputs and updates, in that order
  std::vector<HeldTensor> streams;

  size_t bytes() const;
};

}  // namespace sterling::plugin
