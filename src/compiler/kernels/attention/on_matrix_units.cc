#include <deque>

#include "compiler/kernels/attention/tile_products.h"
#include "compiler/kernels/matrix_tiles.h"

namespace sterling::compiler {
namespace {

constexpr int kSide = ir::kAttentionTile;
constexpr int kQuads = kSide / kLanes;
// Shared memory has two places for panels. Later the first has the weights, a row of halves for
// each query, and the second has the values.
constexpr int kWeightsStride = kSide / kPacked + 1;
constexpr int kLeftVectors = kSide * kWeightsStride;
// The side that a workgroup owns is the same in all its tiles. Up to this many panels of it stay in
// registers, if there are enough tiles to repay that.
constexpr int kMostHeldParts = 2;
constexpr int64_t kFewestTilesToHold = 5;

// Wider sums get fewer rows of subgroups, which keeps their strips in shared memory equally large.
Tiling tiling_of(const MatrixUnits& unit, int column_blocks, int depth) {
  const int subgroups = static_cast<int>(kMaxGroupThreads) / unit.subgroup_size;
  const int square = 1 << (std::bit_width<unsigned>(subgroups) / 2);
  const int down = std::max(square / column_blocks, 1);
  const int across = subgroups / down;
  return {
      {down, kQuads / down}, {across, kQuads * column_blocks / across}, depth, unit.subgroup_size};
}

// More subgroups divide the owned side than the walked one, so each has less of it to hold.
Tiling tiling_of_scores(const MatrixUnits& unit, const Contraction& product,
                        const AttentionProducts& products) {
  Tiling tiling = tiling_of(unit, 1, depth_for(product, std::max(unit.depth, 2 * kPacked), kSide));
  if (products.is_over_queries) std::swap(tiling.rows, tiling.columns);
  return tiling;
}

Tiling tiling_of_sum(const MatrixUnits& unit, const Contraction& sum) {
  const int blocks = column_blocks(sum);
  return tiling_of(unit, blocks, std::min(kSide, 2 * kSide / blocks));
}

bool fits(const MatrixUnits& unit, const Tiling& tiling) {
  const auto divides = [](int size, int lines) { return lines > 0 && lines % size == 0; };
  return divides(std::max(unit.rows, kPacked), tiling.rows.lines_each()) &&
         divides(std::max(unit.columns, kPacked), tiling.columns.lines_each()) &&
         divides(unit.depth, tiling.depth) &&
         divides(tiling.threads(), tiling.rows.workers * unit.rows * tiling.columns.quads());
}

class MatrixProducts : public TileProducts {
 public:
  MatrixProducts(Kernel& kernel, const AttentionProducts& products)
      : kernel_(kernel),
        products_(products),
        unit_(kernel.device().matrix_units),
        dtype_(products.scores[0].dtype),
        shared_(kernel, DType::u32, kLanes, shared_vectors()) {
    int64_t parts = 0;
    for (const Contraction& product : products.scores)
      parts += ceil_div<int64_t>(product.sizes[kDepth], kSide);
    holds_owned_side_ = kernel.device().holds_panels && parts <= kMostHeldParts &&
                        products.scores[0].sizes[products.walked()] >= kFewestTilesToHold * kSide;
    for (int place = 0; const Contraction& product : products.scores) {
      Scores& scores = scores_.emplace_back(Scores{tiling_of_scores(unit_, product, products)});
      for (int start = 0; start < product.sizes[kDepth]; start += scores.tiling.depth) {
        scores.parts.emplace_back(*this, product, scores.tiling, start, place);
        place = kLeftVectors - place;
      }
    }
    for (const Contraction& sum : products.sums)
      sums_.emplace_back(*this, sum, tiling_of_sum(unit_, sum));
  }

  void begin(const Scalars& corner) override {
    if (!holds_owned_side_) return;
    for_each_part([&](size_t, Part& part) { part.owned.fetch(origin_of(part, corner)); });
    for_each_part([&](size_t, Part& part) { part.owned.commit(); });
    kernel_.barrier();
    for_each_part([&](size_t number, Part& part) {
      part.held = MatrixShare(kernel_, scores_[number].tiling, dtype_)
                      .held(matrices_of(part.owned), products_.owned());
    });
  }

  std::vector<Quads> scores(const Scalars& corner) override {
    std::vector<MatrixSums> sums;
    for (const Scores& product : scores_) sums.emplace_back(kernel_, product.tiling, dtype_);
    holds_owned_side_ ? multiply_held(sums, corner) : multiply_in_turn(sums, corner);
    // These loads arrive while the weights are computed.
    if (!sums_.empty()) fetch_values(0, 0, corner);
    std::vector<Quads> all;
    for (const MatrixSums& each : sums) all.push_back(quads_of(each));
    return all;
  }

  void add_to_sums(std::span<const Quads> weights, const Scalars& corner) override {
    const bool along_depth = !products_.is_over_queries;
    const PanelLayout layout({kAttentionSide, kAttentionSide, kSide}, kRow, along_depth);
    for (size_t number = 0; number < sums_.size(); ++number) {
      Sum& sum = sums_[number];
      for (int first = 0; first < kSide; first += sum.tiling.depth) {
        kernel_.barrier();
        if (first == 0) share(weights[number]);
        sum.values.commit();
        if (first + sum.tiling.depth < kSide) {
          fetch_values(number, first + sum.tiling.depth, corner);
        } else if (number + 1 < sums_.size()) {
          fetch_values(number + 1, 0, corner);
        }
        kernel_.barrier();
        const Scalar start = kernel_.u32(along_depth ? first / kPacked : first * kWeightsStride);
        const auto rows = [&](const CooperativeMatrices& matrices, Scalar line, int offset,
                              int depth) {
          return layout.matrix(matrices, shared_, start, line, offset, depth);
        };
        const auto add = [&] { sum.sums.add(rows, matrices_of(sum.values)); };
        first == 0 ? add()
                   : kernel_.when(corner[products_.walked()] + first <= sum.last_start, add);
      }
    }
  }

  void write_sum(size_t number) override { sums_[number].sums.write(sums_[number].tile, shared_); }

 private:
  // As much of a product's depth as one panel holds.
  struct Part {
    Part(MatrixProducts& owner, const Contraction& product, const Tiling& tiling, int start,
         int place)
        : start(start),
          owned(owner.kernel_, product, tiling, owner.products_.owned(), owner.shared_,
                kLeftVectors - place),
          walked(owner.kernel_, product, tiling, owner.products_.walked(), owner.shared_, place) {}

    int start;
    MatrixPanel owned;
    MatrixPanel walked;
    MatrixShare::Operand held;
  };

  struct Scores {
    Tiling tiling;
    std::deque<Part> parts;
  };

  struct Sum {
    Sum(MatrixProducts& owner, const Contraction& product, const Tiling& given)
        : tiling(given),
          tile(owner.kernel_, product, tiling, owner.products_.share_of_workgroup(owner.kernel_)),
          values(owner.kernel_, product, tiling, kColumn, owner.shared_, kLeftVectors),
          sums(owner.kernel_, tiling, product.dtype),
          last_start(
              owner.kernel_.uniform((product.sizes[kDepth] - 1) / tiling.depth * tiling.depth)) {}

    Tiling tiling;
    Tile tile;
    MatrixPanel values;
    MatrixSums sums;
    Scalar last_start;  // of a panel that has any values
  };

  Scalars origin_of(const Part& part, const Scalars& corner) const {
    return {corner[kBatch], corner[kRow], corner[kColumn], kernel_.u32(part.start)};
  }

  void add_product(const MatrixSums& sums, const MatrixShare::Operand& owned,
                   const Part& part) const {
    const MatrixShare::Operand walked = matrices_of(part.walked);
    products_.is_over_queries ? sums.add(walked, owned) : sums.add(owned, walked);
  }

  void for_each_part(const std::function<void(size_t, Part&)>& visit) {
    for (size_t number = 0; number < scores_.size(); ++number) {
      for (Part& part : scores_[number].parts) visit(number, part);
    }
  }

  // Both places in shared memory are free for the walked side, so its loads wait together.
  void multiply_held(const std::vector<MatrixSums>& sums, const Scalars& corner) {
    for_each_part([&](size_t, Part& part) { part.walked.fetch(origin_of(part, corner)); });
    kernel_.barrier();
    for_each_part([&](size_t, Part& part) { part.walked.commit(); });
    kernel_.barrier();
    for_each_part([&](size_t number, Part& part) { add_product(sums[number], part.held, part); });
  }

  void multiply_in_turn(const std::vector<MatrixSums>& sums, const Scalars& corner) {
    for_each_part([&](size_t number, Part& part) {
      for (MatrixPanel* panel : {&part.owned, &part.walked}) panel->fetch(origin_of(part, corner));
      kernel_.barrier();
      for (MatrixPanel* panel : {&part.owned, &part.walked}) panel->commit();
      kernel_.barrier();
      add_product(sums[number], matrices_of(part.owned), part);
    });
  }

  Quads quads_of(const MatrixSums& sums) const {
    sums.spill(shared_);
    const auto [queries, keys] = workers_of(kernel_.thread(), kAttentionTiling);
    Quads quads;
    for (int query = 0; query < kLanes; ++query) {
      const Scalar row = queries * kLanes + query;
      quads.push_back(shared_.get(row * MatrixSums::row_stride(kAttentionTiling) + keys));
      for (Scalar& score : quads.back()) score = bitcast(score, DType::f32);
    }
    return quads;
  }

  void fetch_values(size_t number, int first, const Scalars& corner) {
    const Scalar zero = kernel_.u32(0);
    Sum& sum = sums_[number];
    const Scalar start = corner[products_.walked()] + first;
    sum.values.fetch({corner[kBatch], zero, zero, lesser(start, sum.last_start)});
  }

  int shared_vectors() const {
    int vectors = std::max(2 * kLeftVectors, kSide * MatrixSums::row_stride(kAttentionTiling));
    for (const Contraction& sum : products_.sums) {
      const Tiling tiling = tiling_of_sum(unit_, sum);
      vectors = std::max({vectors, kLeftVectors + PanelLayout(sum, tiling, kColumn).size(),
                          MatrixSums::strip_vectors(tiling, unit_)});
    }
    return vectors;
  }

  // A thread's four keys are half of a vector.
  void share(const Quads& weights) {
    const auto [queries, keys] = workers_of(kernel_.thread(), kAttentionTiling);
    for (int query = 0; query < kLanes; ++query) {
      const auto half = [&](int key) { return to_memory(weights[query][key], dtype_); };
      const Scalar vector = (queries * kLanes + query) * kWeightsStride + keys / 2;
      for (int word = 0; word < 2; ++word)
        shared_.set_lane(vector, keys % 2 * 2 + word, half(2 * word) | half(2 * word + 1) << 16);
    }
  }

  Kernel& kernel_;
  const AttentionProducts& products_;
  const MatrixUnits& unit_;
  DType dtype_;
  SharedArray shared_;
  bool holds_owned_side_;
  std::deque<Scores> scores_;
  std::deque<Sum> sums_;
};

}  // namespace

std::unique_ptr<TileProducts> products_on_matrix_units(Kernel& kernel,
                                                       const AttentionProducts& products) {
  const MatrixUnits& unit = kernel.device().matrix_units;
  const DType dtype = products.scores[0].dtype;
  if (!unit.multiplies(dtype)) return nullptr;
  for (const Contraction& product : products.scores) {
    if (product.dtype != dtype || !fits(unit, tiling_of_scores(unit, product, products)))
      return nullptr;
  }
  for (const Contraction& sum : products.sums) {
    if (sum.dtype != dtype || !fits(unit, tiling_of_sum(unit, sum))) return nullptr;
  }
  return std::make_unique<MatrixProducts>(kernel, products);
}

}  // namespace sterling::compiler
