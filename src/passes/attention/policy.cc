#include "passes/attention/policy.h"

#include <algorithm>

#include "ir/attention.h"

namespace sterling::passes {
namespace {

// The scores must be many times as large as their operands, or else very many.
constexpr int64_t kFewestScores = int64_t{1} << 21;
constexpr int64_t kVeryManyScores = int64_t{1} << 26;
// A workgroup takes a whole row or column of tiles, so fewer would leave most of any GPU idle.
constexpr int64_t kFewestWorkgroups = 16;
// A training step stores several tensors of the scores' size, for each of its layers.
constexpr uint64_t kTensorsThatMustFit = 64;

}  // namespace

bool AttentionPolicy::is_worth_fusing(const ir::Program& program, const ir::Node& scores) const {
  if (fuses_any_size) return true;
  const Shape& shape = scores.type.shape;
  const int64_t rows = shape[shape.rank() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = program[scores.operands[0]].type.shape.back();
  const int64_t workgroups = shape.product() / std::max(rows, columns) / ir::kAttentionTile;
  // Half of a large GPU may idle only where memory could otherwise run out.
  if (2 * workgroups < cores && kTensorsThatMustFit * scores.type.bytes() <= memory_bytes)
    return false;
  const int64_t least_ratio = shape.product() >= kVeryManyScores ? 2 : 8;
  return shape.product() >= kFewestScores &&
         rows * columns >= least_ratio * (rows + columns) * depth &&
         workgroups >= kFewestWorkgroups;
}

}  // namespace sterling::passes
