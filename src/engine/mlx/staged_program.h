// A program as a sequence of stages, each of which runs either as generated Metal kernels or as
// MLX's own ops. The gate makes it, and the module runs it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace sterling::mlx {

// What mx::fast::metal_kernel takes. MLX writes the signature: `arguments`, then in0, in1 ... and
// out0, out1 ...
struct MetalKernel {
  // A grid has rows of this many threadgroups, because MLX counts its threads in an int.
  static constexpr uint32_t kGroupsPerRow = 1 << 16;

  std::string name;  // which follows from the rest
  std::string header;
  std::string body;
  int input_count = 0;
  int output_count = 0;
  uint32_t threads = 0;  // in a threadgroup
};

// One dispatch of a kernel. MLX makes the buffers that it writes.
struct MetalDispatch {
  std::shared_ptr<const MetalKernel> kernel;
  std::vector<uint32_t> arguments;
  std::vector<int> reads;
  std::vector<int> writes;
  uint32_t groups = 0;
};

// Dispatches over numbered buffers, of which the first are the stage's inputs.
struct MetalPlan {
  std::vector<size_t> buffer_bytes;
  std::vector<std::pair<int, std::shared_ptr<const Literal>>> constants;
  std::vector<MetalDispatch> dispatches;  // each after those whose results it reads
  std::vector<int> outputs;
};

struct StagedProgram;

struct Stage {
  std::vector<int> arguments;
  // The stage in MLX's ops (see "legalize.h"). If there are generated kernels too, this tests them
  // and replaces them if they fail.
  ir::Program legal;
  std::optional<MetalPlan> generated;
  // For a loop that is too large for one kernel: what runs in place of its legal body.
  std::shared_ptr<const StagedProgram> body;
};

// Stages that are handed to MLX together (see "waves.h").
struct Wave {
  size_t end;          // the number of the stage after its last
  size_t waves_ended;  // how many must have ended before it starts
};

// Values are numbered as they arise: the inputs, then the outputs of each stage.
struct StagedProgram {
  std::vector<Type> input_types;
  std::vector<Stage> stages;
  std::vector<int> outputs;
  std::vector<Type> output_types;  // which hold the same bytes as those values
  std::vector<Wave> waves;         // if there are none, MLX gets all stages at once
};

// Knows which generated kernels have proved right on this machine. Any thread may call it.
class KernelLedger {
 public:
  enum class Standing : uint8_t { untested, trusted, retired };

  virtual ~KernelLedger() = default;
  virtual Standing standing_of(const std::string& kernel) = 0;
  virtual void trust(const std::string& kernel) = 0;
  virtual void retire(const std::string& kernel, const std::string& reason) = 0;
};

}  // namespace sterling::mlx
