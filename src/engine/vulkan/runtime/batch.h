#pragma once

#include <array>
#include <span>

#include "engine/vulkan/runtime/device.h"

namespace sterling::vulkan {

using Grid = std::array<uint32_t, 2>;

// Commands that are submitted together, with the staging memory and kernel arguments that they
// need. A batch starts after all earlier batches have finished.
class Batch {
 public:
  explicit Batch(const Device& device);

  // Waits for the previous submission, completes its downloads, and begins recording.
  void begin();
  void submit();
  void finish();

  size_t commands() const { return commands_; }
  size_t staging_room() const;
  bool has_argument_room() const;

  // The data must fit in the staging room.
  void upload(std::span<const std::byte> data, VkBuffer buffer, uint64_t offset);
  // `destination` is written by `finish`.
  void download(VkBuffer buffer, uint64_t offset, std::span<std::byte> destination);
  void copy(VkBuffer from, VkBuffer to, const VkBufferCopy& region);
  // Returns where the caller must write the kernel's arguments.
  std::span<uint32_t> dispatch(VkPipeline pipeline, const Grid& grid, size_t argument_words);
  void barrier();

 private:
  struct PendingDownload {
    size_t staged_at;
    std::span<std::byte> destination;
  };

  size_t stage(size_t size);

  const Device& device_;
  Allocation staging_;  // arguments first, then transfers
  Allocation arguments_;
  Owned<VkCommandPool> command_pool_;
  Owned<VkDescriptorPool> descriptor_pool_;
  Owned<VkFence> fence_;
  VkDescriptorSet argument_set_ = VK_NULL_HANDLE;
  VkCommandBuffer prologue_ = VK_NULL_HANDLE;
  VkCommandBuffer body_ = VK_NULL_HANDLE;

  std::vector<PendingDownload> downloads_;
  VkPipeline bound_ = VK_NULL_HANDLE;
  size_t commands_ = 0;
  size_t argument_bytes_ = 0;
  size_t staged_bytes_ = 0;
  bool in_flight_ = false;
};

}  // namespace sterling::vulkan
