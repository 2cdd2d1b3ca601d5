// A model repeats its layers, and recording kernels is most of the time that planning takes. So a
// fusion that equals an earlier one gets copies of that one's dispatches, with its own buffers.
#pragma once

#include <unordered_map>

#include "compiler/kernels/expander.h"

namespace sterling::compiler {

// Not for the body of a loop, where equal buffers may differ in their alignment.
class RepeatedFusions {
 public:
  RepeatedFusions(const Schedule& schedule, Expander& expander, Planner& planner)
      : schedule_(schedule), expander_(expander), planner_(planner) {}

  // Adds the fusion's dispatches, by calling `record` unless it repeats an earlier one.
  void plan(int number, const std::function<void()>& record);

  // All that a fusion's kernels depend on. Nodes and buffers are numbered in the order of a walk.
  struct Form {
    std::vector<ir::Node> nodes;  // a value in memory is an input, with the number of its buffer
    std::vector<int64_t> roles;   // the anchors, what is stored where, and the passes
    bool operator==(const Form&) const = default;
  };

 private:
  struct FormHash {
    size_t operator()(const Form& form) const;
  };
  struct Original {
    std::vector<BufferId> buffers;  // by their numbers in the form
    size_t first_dispatch;
    size_t end_dispatch;
  };

  void copy(const Original& original, const std::vector<BufferId>& buffers);

  const Schedule& schedule_;
  Expander& expander_;
  Planner& planner_;
  std::unordered_map<Form, Original, FormHash> originals_;
};

}  // namespace sterling::compiler
