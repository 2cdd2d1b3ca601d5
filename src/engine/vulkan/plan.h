// A program as Vulkan runs it: dispatches over numbered buffers.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "ir/literal.h"

namespace sterling::vulkan {

using BufferId = int;

struct Step {
  // Two words of the arguments, which receive a buffer's address at each run.
  struct Binding {
    uint32_t word;
    BufferId buffer;
    bool is_written;
  };

  std::string name;
  std::vector<uint32_t> code;
  std::vector<uint32_t> arguments;
  std::vector<Binding> bindings;
  std::array<uint32_t, 2> grid{};
  // A step depends only on steps of lower levels.
  int level = 0;
};

struct Plan {
  // The program's inputs come first.
  std::vector<size_t> buffer_bytes;
  size_t input_count = 0;
  std::vector<std::pair<BufferId, std::shared_ptr<const Literal>>> constants;
  std::vector<BufferId> outputs;
  std::vector<Step> steps;  // by level
};

}  // namespace sterling::vulkan
