#pragma once

#include <map>

#include "compiler/kernel_ir/kernel.h"

namespace sterling::compiler {

// A specialised kernel is fitted to its shapes: it uses vector loads where they align, and leaves
// out index arithmetic that they do not need. A general kernel is slower but serves all shapes of a
// kind, so that a program whose shapes keep changing stops building pipelines. Both give the same
// bits.
enum class Specialisation { always, only_if_large, only_if_huge };

// About how many instructions it takes to find, load and combine one element of a reduction.
inline constexpr double kOperationsPerElement = 16;

// Collects the dispatches of a plan, and works out their levels.
class Planner {
 public:
  struct Launch {
    std::string name;
    int64_t groups = 0;
    uint32_t threads = kMaxGroupThreads;
    bool is_batchable = true;
    double flops = 0;
    // For a kernel with long loops. Otherwise `flops` stands for it, or the length of the code.
    double operations = 0;
    bool may_skip_work = false;
  };

  Planner(const Capabilities& device, Specialisation specialisation)
      : device_(device), specialisation_(specialisation) {}
  virtual ~Planner() = default;

  const Capabilities& device() const { return device_; }
  Specialisation specialisation() const { return specialisation_; }
  // Whether a kernel that touches about this many elements should be general.
  bool generalises(int64_t elements) const;
  // Whether every launch runs in a single workgroup, as those of a fused loop's body do.
  virtual bool is_one_workgroup() const { return false; }

  Plan& plan() { return plan_; }
  BufferId add_buffer(size_t bytes);
  Array temporary(DType dtype, int64_t elements);
  int add_kernel(const HashedKernel& code);

  // Every dispatch from now on does nothing unless each of these buffers holds a true bool.
  void set_guards(std::vector<BufferId> guards) { guards_ = std::move(guards); }
  const std::vector<BufferId>& guards() const { return guards_; }

  // Records a kernel by calling `body`, and adds a dispatch of it.
  virtual void launch(const Launch& launch, const std::function<void(Kernel&)>& body);
  // One thread for each index below `count`, which decides the launch's groups.
  void launch_each(Launch each, int64_t count,
                   const std::function<void(Kernel&, Scalar index)>& body);
  // Adds a dispatch at its level, or at the first after it at which its buffers are ready.
  void add_dispatch(Dispatch dispatch);
  int first_level_reading(BufferId buffer) const { return levels_[buffer].readable; }
  // Dispatches that write one buffer normally write different parts. This lets later dispatches
  // write over what the last one wrote.
  void allow_overwriting();

  Plan finish();

 private:
  struct Levels {
    int readable = 0;
    int writable = 0;
  };

  const Capabilities& device_;
  Specialisation specialisation_;
  Plan plan_;
  std::vector<BufferId> guards_;
  std::map<Hash, int> kernels_;  // their numbers in the plan
  std::vector<Levels> levels_;   // by buffer
};

}  // namespace sterling::compiler
