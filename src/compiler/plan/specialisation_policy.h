#pragma once

#include <mutex>
#include <unordered_map>

#include "compiler/plan/planner.h"
#include "ir/program.h"

namespace sterling::compiler {

enum class Outlook { single_op, fixed_shapes, changing_shapes };

inline Specialisation specialisation_for(Outlook outlook) {
  return outlook == Outlook::fixed_shapes ? Specialisation::always : Specialisation::only_if_large;
}

// Guesses whether a program will come again with other shapes, and so should get general kernels.
// Single ops will. A larger program will once it has come with a second length or image size, or
// with a third batch size, since a short last batch explains only the second.
class SpecialisationPolicy {
 public:
  Outlook outlook_of(const ir::Program& program);

 private:
  struct History {
    size_t example_shapes;            // of the first program's inputs, without their first axes
    std::vector<size_t> specialised;  // all the shapes of each program
  };

  std::mutex mutex_;
  std::unordered_map<size_t, History> by_structure_;  // each of these numbers is a hash
};

}  // namespace sterling::compiler
