#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "compiler/kernel_ir/kernel_program.h"
#include "engine/vulkan/driver/logical_device.h"
#include "engine/vulkan/driver/pipeline_store.h"

namespace sterling::vulkan {

// The driver's compiled form of each kernel, found by the kernel's hash. Only a kernel that is new
// is printed as SPIR-V. STERLING_VULKAN_DUMP names a folder that receives a copy of each module.
class Pipelines {
 public:
  // A pipeline is not evicted while any Held points to it.
  using Held = std::shared_ptr<const std::atomic<VkPipeline>>;

  // An eviction is due whenever `spare` pipelines have been built since the last one.
  explicit Pipelines(const LogicalDevice& device, size_t spare = 2048);
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  // One pipeline for each kernel. Those that are new are built in parallel.
  std::vector<Held> get(std::span<const compiler::HashedKernel> kernels);
  bool has_all(std::span<const compiler::HashedKernel> kernels);
  uint64_t built() const { return built_; }

  bool is_eviction_due() const { return built_ - built_at_eviction_ >= spare_; }
  // Destroys the pipelines that nothing holds, except the `spare` most recently requested. The
  // device must be idle, because queued work may still use them.
  void evict();

 private:
  struct Entry {
    std::mutex building;
    std::atomic<VkPipeline> pipeline = VK_NULL_HANDLE;
    uint64_t last_request = 0;
  };

  void build(const compiler::KernelProgram& kernel, Entry& entry);

  const LogicalDevice& device_;
  size_t spare_;
  PipelineStore store_;
  std::atomic<uint64_t> built_ = 0;
  std::atomic<uint64_t> built_at_eviction_ = 0;

  std::mutex mutex_;
  std::map<Hash, std::shared_ptr<Entry>> table_;
  uint64_t requests_ = 0;
};

}  // namespace sterling::vulkan
