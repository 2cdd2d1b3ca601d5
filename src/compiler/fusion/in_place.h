#pragma once

#include <set>

#include "compiler/fusion/schedule.h"

namespace sterling::compiler {

// The scatters that change a few rows of a large input, and whose results nothing else in the
// program reads. They can write into the input's memory once all other dispatches are done.
std::set<ir::NodeId> find_sparse_updates(const ir::Program& program);
// Like those, but the program goes on to read their results, as an optimizer does its accumulators.
// Nothing else reads their bases, so they need not wait until the end.
std::set<ir::NodeId> find_early_sparse_updates(const ir::Program& program,
                                               const Schedule& schedule);

// Whether the kernel that stores `output` can do so in the memory of the input with this number: it
// stores each element once, and reads that input at no other element.
bool can_overwrite(const ir::Program& program, const Schedule& schedule, ir::NodeId output,
                   size_t input);

}  // namespace sterling::compiler
