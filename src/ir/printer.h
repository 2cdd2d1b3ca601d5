#pragma once

#include <string>

#include "ir/program.h"

namespace sterling::ir {

// One line for each node, such as "%2: float32[4] = reduce %1 sum axes=[0]". The last line has the
// outputs, and each update as [input,output].
std::string to_string(const Program& program);

}  // namespace sterling::ir
