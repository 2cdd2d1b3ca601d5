#include "engine/vulkan/plan.h"

#include <algorithm>

namespace sterling::vulkan {

void sort_by_level(std::vector<Step>& steps) {
  std::stable_sort(steps.begin(), steps.end(),
                   [](const Step& a, const Step& b) { return a.level < b.level; });
}

std::string to_string(const Plan& plan) {
  std::string text =
      formatted("{} dispatches of {} kernels\n", plan.steps.size(), plan.modules.size());
  for (const Step& step : plan.steps) {
    Ints reads;
    Ints writes;
    for (const Step::Binding& binding : step.bindings) {
      (binding.is_written ? writes : reads).push_back(binding.buffer);
    }
    const std::string batch =
        step.instances > 1 ? formatted(" and {} alike", step.instances - 1) : "";
    text += formatted("level {}: {}{}; kernel {}, {} groups, buffers {} -> {}\n", step.level,
                      step.name, batch, step.module, step.groups, reads, writes);
  }
  return text;
}

}  // namespace sterling::vulkan
