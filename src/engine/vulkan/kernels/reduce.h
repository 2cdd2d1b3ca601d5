// One parallel reduction serves sums, pools, thin matrix products and the second pass of others.
// Elements meet in an order that the shapes and the device fix, so results repeat bit for bit.
#pragma once

#include "engine/vulkan/codegen/formula.h"

namespace sterling::vulkan {

struct Reduction {
  // Its formulas count through two groups.
  static constexpr int kOutput = 0;
  static constexpr int kElement = 1;

  struct Total {
    ir::Combiner combiner;
    DType dtype;
    std::function<Ref(Formula&)> element;
  };

  std::string name;
  int64_t outputs = 0;
  int64_t length = 0;
  // Whether one output's elements are neighbours in memory; if not, the outputs are.
  bool along_rows = false;
  std::vector<Total> totals;
  Access result;
  Sink sink;
};

void plan_reduction(Planner& planner, const Reduction& reduction);

// Finishes a reduction from partial results, each array holding `parts` copies of the outputs.
void plan_merge(Planner& planner, Reduction reduction, const std::vector<Array>& partials,
                int64_t parts);

}  // namespace sterling::vulkan
