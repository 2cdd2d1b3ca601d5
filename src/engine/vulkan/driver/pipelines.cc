#include "engine/vulkan/driver/pipelines.h"

#include <algorithm>
#include <fstream>
#include <future>
#include <thread>

#include "engine/vulkan/spirv/printer.h"
#include "ir/error.h"
#include "os/cache_folder.h"
#include "os/settings.h"

namespace sterling::vulkan {
namespace {

void dump(std::string_view module) {
  const std::filesystem::path folder = os::settings::vulkan_dump_folder();
  if (folder.empty()) return;
  std::ofstream(folder / (to_string(hash_of(module)) + ".spv"), std::ios::binary) << module;
}

std::filesystem::path store_folder() {
  const std::filesystem::path cache = os::cache_folder();
  return cache.empty() ? cache : cache / "vulkan";
}

std::string data_of(const LogicalDevice& device, VkPipelineCache cache) {
  size_t size = 0;
  if (vkGetPipelineCacheData(device.handle(), cache, &size, nullptr) != VK_SUCCESS) return {};
  std::string data(size, '\0');
  if (vkGetPipelineCacheData(device.handle(), cache, &size, data.data()) != VK_SUCCESS) return {};
  data.resize(size);
  return data;
}

}  // namespace

Pipelines::Pipelines(const LogicalDevice& device, size_t spare)
    : device_(device), spare_(spare), store_(store_folder(), driver_of(device.adapter())) {}

Pipelines::~Pipelines() {
  for (auto& [hash, entry] : table_) vkDestroyPipeline(device_.handle(), entry->pipeline, nullptr);
}

std::vector<Pipelines::Held> Pipelines::get(std::span<const compiler::HashedKernel> kernels) {
  std::vector<Held> pipelines;
  std::vector<std::pair<const compiler::KernelProgram*, Entry*>> missing;
  {
    const std::lock_guard lock(mutex_);
    for (const compiler::HashedKernel& kernel : kernels) {
      std::shared_ptr<Entry>& entry = table_[kernel.hash()];
      if (!entry) entry = std::make_shared<Entry>();
      entry->last_request = ++requests_;
      pipelines.emplace_back(entry, &entry->pipeline);
      if (entry->pipeline == VK_NULL_HANDLE) missing.emplace_back(&kernel.program(), entry.get());
    }
  }
  if (missing.empty()) return pipelines;

  // The longest kernels start first, so that no thread is left to build a long one alone at the
  // end.
  std::sort(missing.begin(), missing.end(), [](const auto& a, const auto& b) {
    return a.first->code.size() > b.first->code.size();
  });
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < missing.size(); i = next++)
      build(*missing[i].first, *missing[i].second);
  };
  std::vector<std::future<void>> helpers;
  const size_t threads = std::min<size_t>(missing.size(), std::thread::hardware_concurrency());
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (auto& helper : helpers) helper.get();
  return pipelines;
}

bool Pipelines::has_all(std::span<const compiler::HashedKernel> kernels) {
  const std::lock_guard lock(mutex_);
  return std::all_of(kernels.begin(), kernels.end(), [&](const compiler::HashedKernel& kernel) {
    const auto found = table_.find(kernel.hash());
    return found != table_.end() && found->second->pipeline != VK_NULL_HANDLE;
  });
}

void Pipelines::evict() {
  const std::lock_guard lock(mutex_);
  built_at_eviction_ = built_.load();
  std::map<uint64_t, Hash> unheld;  // the least recently requested first
  for (const auto& [hash, entry] : table_) {
    if (entry.use_count() == 1) unheld.emplace(entry->last_request, hash);
  }
  for (; unheld.size() > spare_; unheld.erase(unheld.begin())) {
    vkDestroyPipeline(device_.handle(), table_.extract(unheld.begin()->second).mapped()->pipeline,
                      nullptr);
  }
}

void Pipelines::build(const compiler::KernelProgram& kernel, Entry& entry) {
  const std::lock_guard lock(entry.building);
  if (entry.pipeline != VK_NULL_HANDLE) return;
  const Adapter& adapter = device_.adapter();
  const spirv::Words module =
      spirv::print(adapter.miscompile ? adapter.miscompile(kernel) : kernel, adapter.capabilities,
                   adapter.is_moltenvk ? spirv::Dialect::moltenvk : spirv::Dialect::standard);
  const std::string_view bytes(reinterpret_cast<const char*>(module.data()), 4 * module.size());
  dump(bytes);
  const std::string stored = store_.find(bytes);
  const VkPipelineCacheCreateInfo contents{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                           .initialDataSize = stored.size(),
                                           .pInitialData = stored.data()};
  const Owned<VkPipelineCache> cache(device_, contents, vkCreatePipelineCache,
                                     vkDestroyPipelineCache);
  const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                        .codeSize = 4 * module.size(),
                                        .pCode = module.data()};
  const Owned<VkShaderModule> shader(device_, source, vkCreateShaderModule, vkDestroyShaderModule);
  const VkPipelineShaderStageCreateFlags flags =
      kernel.uses_subgroups() ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0;
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,  // so that a long dispatch can be cut
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .flags = flags,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = *shader,
                .pName = "main"},
      .layout = device_.pipeline_layout()};
  VkPipeline pipeline = VK_NULL_HANDLE;
  check(vkCreateComputePipelines(device_.handle(), *cache, 1, &info, nullptr, &pipeline),
        "building a kernel");
  entry.pipeline = pipeline;
  ++built_;
  if (stored.empty()) store_.keep(bytes, data_of(device_, *cache));
}

}  // namespace sterling::vulkan
