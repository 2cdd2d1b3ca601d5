// The self-test of a driver that has not been seen before. A faster form of kernel that fails it is
// turned off, and a primitive that still fails is left to the CPU.
#pragma once

#include <mutex>
#include <optional>

#include "compiler/plan/planner.h"
#include "engine/self_test.h"
#include "engine/vulkan/driver/adapter.h"

namespace sterling::vulkan {

// What an engine may use.
struct Standing {
  compiler::Capabilities capabilities;
  Faults faults;
};

using CompileFor = std::function<std::unique_ptr<Executable>(
    const ir::Program&, const compiler::Capabilities&, compiler::Specialisation)>;

class FirstUse {
 public:
  // `compile` must fuse attention of any size.
  FirstUse(Engine& engine, const Adapter& adapter, CompileFor compile)
      : engine_(engine), adapter_(adapter), compile_(std::move(compile)) {}

  // Runs the tests that `program` needs, and warns if any fails. If they run out of memory, the
  // next call tries again.
  const Standing& standing_for(const ir::Program& program);

 private:
  Standing test_all_but_matrix_units() const;
  Standing test_matrix_units(Standing standing) const;
  PassRecord record_of(std::string_view forms, size_t count) const;

  Engine& engine_;
  const Adapter& adapter_;
  CompileFor compile_;

  // The matrix units take half of the test's time, and only half types use them.
  std::mutex mutex_;
  std::optional<Standing> without_matrix_units_;
  std::optional<Standing> with_matrix_units_;
};

}  // namespace sterling::vulkan
