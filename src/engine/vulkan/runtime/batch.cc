#include "engine/vulkan/runtime/batch.h"

#include <cstring>

namespace sterling::vulkan {
namespace {

constexpr size_t kArgumentBytes = size_t{128} << 10;
constexpr size_t kTransferBytes = size_t{2} << 20;
// The largest alignment that a device may ask of a uniform buffer.
constexpr size_t kArgumentAlignment = 256;
constexpr size_t kTransferAlignment = 16;
constexpr VkDescriptorPoolSize kOneUniformBuffer{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 1};
constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kAccesses =
    kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

void record_barrier(VkCommandBuffer commands, VkPipelineStageFlags stages, VkAccessFlags accesses) {
  const VkMemoryBarrier barrier{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                .srcAccessMask = kWrites,
                                .dstAccessMask = accesses};
  vkCmdPipelineBarrier(commands, kStages, stages, 0, 1, &barrier, 0, nullptr, 0, nullptr);
}

void begin_recording(VkCommandBuffer commands) {
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  check(vkBeginCommandBuffer(commands, &info), "recording commands");
}

}  // namespace

Batch::Batch(const Device& device)
    : device_(device),
      staging_(device, kArgumentBytes + kTransferBytes, Allocation::Place::host),
      arguments_(device, kArgumentBytes, Allocation::Place::device),
      command_pool_(device,
                    VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                            .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                            .queueFamilyIndex = device.adapter().queue_family},
                    vkCreateCommandPool, vkDestroyCommandPool),
      descriptor_pool_(
          device,
          VkDescriptorPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                     .maxSets = 1,
                                     .poolSizeCount = 1,
                                     .pPoolSizes = &kOneUniformBuffer},
          vkCreateDescriptorPool, vkDestroyDescriptorPool),
      fence_(device, VkFenceCreateInfo{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, vkCreateFence,
             vkDestroyFence) {
  const VkCommandBufferAllocateInfo commands{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = *command_pool_,
      .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device.handle(), &commands, &prologue_), "allocating commands");
  check(vkAllocateCommandBuffers(device.handle(), &commands, &body_), "allocating commands");

  VkDescriptorSetLayout layout = device.set_layout();
  const VkDescriptorSetAllocateInfo set{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = *descriptor_pool_,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &layout};
  check(vkAllocateDescriptorSets(device.handle(), &set, &argument_set_), "allocating descriptors");
  const VkDescriptorBufferInfo window{arguments_.buffer(), 0, kMaxArgumentBytes};
  const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = argument_set_,
                                   .descriptorCount = 1,
                                   .descriptorType = kOneUniformBuffer.type,
                                   .pBufferInfo = &window};
  vkUpdateDescriptorSets(device.handle(), 1, &write, 0, nullptr);
}

void Batch::begin() {
  finish();
  check(vkResetCommandPool(device_.handle(), *command_pool_, 0), "resetting commands");
  begin_recording(body_);
  bound_ = VK_NULL_HANDLE;
  commands_ = argument_bytes_ = staged_bytes_ = 0;
}

void Batch::submit() {
  if (!downloads_.empty()) {
    record_barrier(body_, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  }
  check(vkEndCommandBuffer(body_), "recording commands");

  // Arguments move to device memory first, so that no kernel waits for the bus as it starts.
  begin_recording(prologue_);
  if (argument_bytes_ > 0) {
    const VkBufferCopy region{0, 0, argument_bytes_};
    vkCmdCopyBuffer(prologue_, staging_.buffer(), arguments_.buffer(), 1, &region);
  }
  record_barrier(prologue_, kStages, kAccesses | VK_ACCESS_UNIFORM_READ_BIT);
  check(vkEndCommandBuffer(prologue_), "recording commands");

  const std::array both = {prologue_, body_};
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = both.size(),
                          .pCommandBuffers = both.data()};
  check(vkQueueSubmit(device_.queue(), 1, &info, *fence_), "submitting work");
  in_flight_ = true;
}

void Batch::finish() {
  if (!in_flight_) return;
  check(vkWaitForFences(device_.handle(), 1, &*fence_, VK_TRUE, UINT64_MAX), "waiting for work");
  in_flight_ = false;
  check(vkResetFences(device_.handle(), 1, &*fence_), "waiting for work");
  for (const auto& [staged_at, destination] : downloads_) {
    std::memcpy(destination.data(), staging_.mapped() + staged_at, destination.size());
  }
  downloads_.clear();
}

size_t Batch::staging_room() const { return kTransferBytes - staged_bytes_; }

bool Batch::has_argument_room() const {
  return argument_bytes_ + kMaxArgumentBytes <= kArgumentBytes;
}

size_t Batch::stage(size_t size) {
  const size_t at = kArgumentBytes + staged_bytes_;
  staged_bytes_ += ceil_div(size, kTransferAlignment) * kTransferAlignment;
  return at;
}

void Batch::upload(std::span<const std::byte> data, VkBuffer buffer, uint64_t offset) {
  const size_t at = stage(data.size());
  std::memcpy(staging_.mapped() + at, data.data(), data.size());
  copy(staging_.buffer(), buffer, {at, offset, data.size()});
}

void Batch::download(VkBuffer buffer, uint64_t offset, std::span<std::byte> destination) {
  const size_t at = stage(destination.size());
  copy(buffer, staging_.buffer(), {offset, at, destination.size()});
  downloads_.push_back({at, destination});
}

void Batch::copy(VkBuffer from, VkBuffer to, const VkBufferCopy& region) {
  vkCmdCopyBuffer(body_, from, to, 1, &region);
  ++commands_;
}

std::span<uint32_t> Batch::dispatch(VkPipeline pipeline, const Grid& grid, size_t argument_words) {
  const auto offset = static_cast<uint32_t>(argument_bytes_);
  argument_bytes_ += ceil_div(4 * argument_words, kArgumentAlignment) * kArgumentAlignment;
  if (pipeline != bound_) vkCmdBindPipeline(body_, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
  bound_ = pipeline;
  vkCmdBindDescriptorSets(body_, VK_PIPELINE_BIND_POINT_COMPUTE, device_.pipeline_layout(), 0, 1,
                          &argument_set_, 1, &offset);
  vkCmdDispatch(body_, grid[0], grid[1], 1);
  ++commands_;
  return {reinterpret_cast<uint32_t*>(staging_.mapped() + offset), argument_words};
}

void Batch::barrier() { record_barrier(body_, kStages, kAccesses); }

}  // namespace sterling::vulkan
