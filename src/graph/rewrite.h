#pragma once

#include <string>
#include <string_view>

namespace sterling::graph {

// The serialized GraphDef without its demands for XLA, which has no compiler for a plug-in. Calls
// that are placed on the CPU keep theirs.
std::string without_xla(std::string_view graph);

}  // namespace sterling::graph
