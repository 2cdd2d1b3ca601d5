#pragma once

#include "compiler/plan/plan.h"

namespace sterling::compiler {

// Moves work that only the program's outputs wait for, such as an optimizer's updates, to the last
// level, where it can be batched. It leaves the dispatches unsorted.
void defer_final_dispatches(Plan& plan);

// Makes one dispatch of the dispatches that run the same kernel at one level.
// With `shares_pipelines`, a dispatch that stays alone is a batch of one. That is a little slower,
// but a kernel then needs one pipeline however other shapes group it.
void batch_dispatches(Plan& plan, bool shares_pipelines);

}  // namespace sterling::compiler
