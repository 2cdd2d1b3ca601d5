#include "compiler/kernels/tiling.h"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

namespace sterling::compiler {
namespace {

struct Candidate {
  Tiling tiling;
  double speed;  // of a core that is full of such tiles
  int groups_to_fill = 1;
  double overhead_in_depth = 16;
  std::optional<int> kind = std::nullopt;
};

// Measured on an H200, whose driver gives each core about 64 KB of shared memory.
constexpr std::array kRegisterCandidates = {
    Candidate{{{16, 2}, {16, 2}, 32}, 1.05, 1, 48}, Candidate{{{16, 2}, {8, 2}, 16}, 1.0, 3},
    Candidate{{{8, 2}, {8, 2}, 16}, 0.97, 6},       Candidate{{{16, 2}, {8, 1}, 16}, 0.75, 4},
    Candidate{{{16, 1}, {8, 1}, 16}, 0.5, 3},       Candidate{{{8, 2}, {16, 1}, 32}, 0.6, 1},
};
constexpr std::array kMatrixCandidates = {
    Candidate{{{2, 16}, {2, 16}, 32}, 6.1, 2, 160},
    Candidate{{{2, 16}, {2, 8}, 32}, 4.5, 3, 112},
    Candidate{{{2, 8}, {2, 8}, 32}, 3.7, 4, 96},
    Candidate{{{4, 8}, {1, 8}, 32}, 3.0, 4, 96},
};
// Small, so that they fit 8-byte types, and a software device compiles them quickly.
constexpr Tiling kModest = {{8, 1}, {8, 1}, 8};
constexpr Tiling kModestMatrices = {{2, 4}, {2, 4}, 16};
// Twice as fast on a software device, but slower to compile, which only a large product repays.
constexpr Candidate kSoftwareCandidate = {{{8, 2}, {8, 2}, 4}, 1.9};
constexpr int64_t kLargeForSoftware = 1 << 23;

// Each thread loads one vector of each operand.
constexpr Tiling kGeneral = {{16, 1}, {16, 1}, 16};

// Stays far below the 65,535 iterations at which lavapipe ends a loop, and bounds rounding errors.
constexpr int64_t kMaxDepthPerSplit = 16384;
constexpr int64_t kMinDepthPerSplit = 64;

// The cost model counts one core's multiply-adds.
constexpr double kPartialResultCost = 40;
constexpr double kMergeLaunchCost = 600'000;

int64_t shared_bytes(const Tiling& tiling, DType dtype) {
  const int64_t lines = tiling.rows.size() + tiling.columns.size();
  if (tiling.uses_matrix_units()) return lines * (tiling.depth + 8) * size_of(dtype);
  const int64_t padding = int64_t{8} * kLanes;
  return (lines * tiling.depth + 2 * padding) * size_of(register_type(dtype));
}

// Small products use the register kernel, whose general form serves all their shapes. So do groups
// of four channels, which are too few for a packed load.
bool suits_matrix_units(const Contraction& product, const Capabilities& device) {
  const bool has_narrow_groups = product.sizes[kBatch] > 1 && product.sizes[kColumn] <= kLanes;
  return device.matrix_units.multiplies(product.dtype) && !has_narrow_groups &&
         (device.is_software || is_large_for(device, product));
}

bool stays_modest(const Contraction& product, const Capabilities& device) {
  return device.is_software || size_of(product.dtype) == 8;
}

static_assert(kRegisterCandidates.size() == kRegisterTileKinds &&
              kMatrixCandidates.size() == kTileKinds - kRegisterTileKinds);

// Makes the tile shallower if it takes too much shared memory. False if it still does not fit.
bool fit_to_device(Tiling& tiling, DType dtype, const Capabilities& device) {
  const int64_t most_bytes = std::min<int64_t>(
      device.shared_bytes, int64_t{device.most_shared_bytes_per_thread} * tiling.threads());
  if (shared_bytes(tiling, dtype) > most_bytes) tiling.depth /= 2;
  return shared_bytes(tiling, dtype) <= most_bytes &&
         tiling.rows.size() * tiling.columns.size() <=
             device.most_sums_per_thread * tiling.threads();
}

std::vector<Candidate> candidates_for(const Contraction& product, const Capabilities& device) {
  const bool on_matrix_units = suits_matrix_units(product, device);
  const int worker_threads = on_matrix_units ? device.matrix_units.subgroup_size : 1;
  std::vector<Candidate> candidates;
  const auto offer = [&](std::span<const Candidate> kinds, int kind) {
    for (Candidate each : kinds) {
      each.tiling.worker_threads = worker_threads;
      each.kind = kind++;
      if (!device.retired_tiles[*each.kind] && fit_to_device(each.tiling, product.dtype, device))
        candidates.push_back(each);
    }
  };
  if (!stays_modest(product, device)) {
    on_matrix_units ? offer(kMatrixCandidates, kRegisterTileKinds) : offer(kRegisterCandidates, 0);
  }
  if (candidates.empty()) {
    candidates = {{on_matrix_units ? kModestMatrices : kModest, 1.0}};
    candidates[0].tiling.worker_threads = worker_threads;
  }
  if (device.is_software && !on_matrix_units && product.sizes.product() >= kLargeForSoftware) {
    candidates.push_back(kSoftwareCandidate);
  }
  return candidates;
}

double cost_of_tiles(const Candidate& candidate, const Ints& sizes, const Capabilities& device) {
  const Tiling& tiling = candidate.tiling;
  const auto per_core = ceil_div<int64_t>(tiling.groups(sizes), device.cores);
  // The last few workgroups leave the core partly empty, so their latency is not hidden.
  const int64_t rest = per_core % candidate.groups_to_fill;
  const double fill = 0.4 + 0.6 * static_cast<double>(rest) / candidate.groups_to_fill;
  const double tiles = static_cast<double>(per_core - rest) + static_cast<double>(rest) / fill;
  const auto depth = static_cast<double>(ceil_div(sizes[kDepth], tiling.splits));
  const double area = tiling.rows.size() * tiling.columns.size();
  return tiles * area * (depth + candidate.overhead_in_depth) / candidate.speed;
}

double cost(const Candidate& candidate, const Ints& sizes, const Capabilities& device) {
  const double product = cost_of_tiles(candidate, sizes, device);
  const int64_t splits = candidate.tiling.splits;
  if (splits == 1) return product;
  const auto partials = static_cast<double>(sizes.first(kDepth).product() * splits);
  return product + kMergeLaunchCost + kPartialResultCost * partials / device.cores;
}

// Scales each tile's cost by its time on this device. Times vary, so they must not choose the
// splits, which decide the order of the sums.
Tiling fastest_as_timed(const Tiling& modelled, const std::vector<Candidate>& candidates,
                        const Ints& sizes, const Capabilities& device) {
  Tiling best = modelled;
  double best_seconds = std::numeric_limits<double>::infinity();
  for (Candidate candidate : candidates) {
    const double timed = candidate.kind ? device.tile_seconds[*candidate.kind] : 0;
    if (timed == 0) return modelled;
    const double scale = timed / cost_of_tiles(candidate, timed_sizes(device), device);
    candidate.tiling.splits = modelled.splits;
    const double seconds = scale * cost_of_tiles(candidate, sizes, device);
    if (seconds >= best_seconds) continue;
    best_seconds = seconds;
    best = candidate.tiling;
  }
  return best;
}

// An operand that runs along the depth loads whole cache lines only if the largest tile is twice as
// deep. The splits must stay where they are, so that the bits do.
bool gains_by_depth(const Contraction& product, const Tiling& tiling, const Capabilities& device) {
  constexpr int64_t kLeastDepthPerSplit = 256;
  const Tiling& largest = kMatrixCandidates[0].tiling;
  const int64_t depth = product.sizes[kDepth];
  return tiling.uses_matrix_units() && device.holds_panels &&
         tiling.columns.size() == largest.columns.size() &&
         depth >= kLeastDepthPerSplit * tiling.splits &&
         depth % (2 * tiling.depth * tiling.splits) == 0 &&
         (product.left.access.index.runs_along(kDepth) ||
          product.right.access.index.runs_along(kDepth));
}

}  // namespace

int64_t Tiling::groups(const Ints& sizes) const {
  return sizes[kBatch] * splits * ceil_div<int64_t>(sizes[kRow], rows.size()) *
         ceil_div<int64_t>(sizes[kColumn], columns.size());
}

int64_t Tiling::iterations(const Ints& sizes) const {
  const int64_t grains = ceil_div(sizes[kDepth], splits * kDepthGrain);
  return ceil_div<int64_t>(std::min(sizes[kDepth], grains * kDepthGrain), depth);
}

bool Tiling::overruns(const Ints& sizes, int group) const {
  if (group == kDepth) return splits * iterations(sizes) * depth != sizes[kDepth];
  return sizes[group] % side(group).size() != 0;
}

bool is_large_for(const Capabilities& device, const Contraction& product) {
  constexpr int64_t kProductsPerCore = 1 << 19;
  return product.sizes.product() >= kProductsPerCore * device.cores;
}

Tiling choose_tiling(const Contraction& product, const Capabilities& device, bool is_general) {
  const int64_t depth = product.sizes[kDepth];
  const int64_t fewest_splits = ceil_div(depth, kMaxDepthPerSplit);
  const int64_t most_splits = std::max(
      fewest_splits, std::min<int64_t>(depth / kMinDepthPerSplit, int64_t{4} * device.cores));
  const std::vector<Candidate> candidates = candidates_for(product, device);

  Tiling best = kModest;
  double best_cost = std::numeric_limits<double>::infinity();
  for (Candidate candidate : candidates) {
    Tiling& tiling = candidate.tiling;
    for (tiling.splits = fewest_splits; tiling.splits <= most_splits; ++tiling.splits) {
      const double estimate = cost(candidate, product.sizes, device);
      if (estimate >= best_cost) continue;
      best_cost = estimate;
      best = tiling;
    }
  }
  best = fastest_as_timed(best, candidates, product.sizes, device);
  if (gains_by_depth(product, best, device)) {
    best.depth *= 2;
    fit_to_device(best, product.dtype, device);
  }
  if (!is_general || best.uses_matrix_units()) return best;
  Tiling general = stays_modest(product, device) ? kModest : kGeneral;
  general.splits = best.splits;
  general.is_general = true;
  return general;
}

Ints timed_sizes(const Capabilities& device) { return {1, 1024, int64_t{128} * device.cores, 512}; }

std::vector<int> tile_kinds(DType dtype, const Capabilities& device) {
  std::vector<int> kinds;
  for (const Candidate& each :
       candidates_for({.dtype = dtype, .sizes = timed_sizes(device)}, device)) {
    if (each.kind) kinds.push_back(*each.kind);
  }
  return kinds;
}

}  // namespace sterling::compiler
