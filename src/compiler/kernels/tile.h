// One workgroup's tile of a contraction: what the two matrix kernels have in common.
#pragma once

#include "compiler/kernels/tiling.h"

namespace sterling::compiler {

class Tile {
 public:
  // Four neighbouring columns of the result, counted from the tile's corner.
  struct Quad {
    Scalar row;
    Scalar column;
    Scalars sums;
  };

  // As many as one call of `write` should take.
  static constexpr size_t kQuadsAtOnce = 4;

  // Tiles are numbered along the columns, then the rows, the batch and the splits.
  Tile(Kernel& kernel, const Contraction& product, const Tiling& tiling, Scalar number);

  // Goes through the depth, part by part. While `multiply` works on the part in shared memory, each
  // panel fetches the next into registers, and afterwards commits it. A second stage of shared
  // memory would save a barrier, but halve the workgroups that fit a core.
  template <typename Panels>
  void walk(Panels& panels, const std::function<void()>& multiply) {
    const auto fetch = [&](const Scalars& origin) {
      for (auto& panel : panels) panel.fetch(origin);
    };
    const auto commit = [&] {
      for (auto& panel : panels) panel.commit();
    };
    walk(fetch, multiply, commit);
  }

  // Passes the quads to the sink, which issues all of its loads before its first store.
  void write(const std::vector<Quad>& quads);

 private:
  void walk(const std::function<void(const Scalars&)>& fetch, const std::function<void()>& multiply,
            const std::function<void()>& commit);

  Kernel& kernel_;
  const Contraction& product_;
  const Tiling& tiling_;
  Scalars origin_;  // by group; in place of the depth it has the number of the split
  FusedExpression result_;
  // The last valid count of each group in which the tile may overrun the result. Greater counts are
  // clamped to it, so that the epilogue's loads need no guard.
  std::map<int, Scalar> last_;
};

// A thread's numbers among the workers of the rows and of the columns, where each worker is one
// thread.
std::pair<Scalar, Scalar> workers_of(Scalar thread, const Tiling& tiling);

// Whether a panel should load an operand's vectors along the depth, and not along its lines.
bool runs_along_depth(const Contraction& product, int group, int lanes);

// The result's access counts the splits in place of the depth.
void plan_tiles(Planner& planner, const Contraction& product, const Tiling& tiling);

void multiply_in_registers(Kernel& kernel, const Contraction& product, const Tiling& tiling);
void multiply_on_matrix_units(Kernel& kernel, const Contraction& product, const Tiling& tiling);

}  // namespace sterling::compiler
