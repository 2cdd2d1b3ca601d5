#include <deque>

#include "compiler/kernels/attention/tile_products.h"
#include "compiler/kernels/matrix_tiles.h"

namespace sterling::compiler {
namespace {

constexpr int kSide = ir::kAttentionTile;
constexpr int kQuads = kSide / kLanes;
// The weights lie at the start of shared memory, a row of halves for each query. So does the panel
// of the queries before them. The other panel follows.
constexpr int kWeightsStride = kSide / kPacked + 1;
constexpr int kLeftVectors = kSide * kWeightsStride;

// Wider sums get fewer rows of subgroups, which keeps their strips in shared memory equally large.
Tiling tiling_of(const MatrixUnits& unit, int column_blocks, int depth) {
  const int subgroups = static_cast<int>(kMaxGroupThreads) / unit.subgroup_size;
  const int square = 1 << (std::bit_width<unsigned>(subgroups) / 2);
  const int down = std::max(square / column_blocks, 1);
  const int across = subgroups / down;
  return {
      {down, kQuads / down}, {across, kQuads * column_blocks / across}, depth, unit.subgroup_size};
}

Tiling tiling_of_scores(const MatrixUnits& unit, const Contraction& product) {
  return tiling_of(unit, 1, depth_for(product, std::max(unit.depth, 2 * kPacked), kSide));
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
    for (const Contraction& product : products.scores)
      scores_.emplace_back(*this, product, tiling_of_scores(unit_, product));
    for (const Contraction& sum : products.sums)
      sums_.emplace_back(*this, sum, tiling_of_sum(unit_, sum));
  }

  Quads scores(size_t number, const Scalars& corner) override {
    Scores& product = scores_[number];
    const MatrixSums sums(kernel_, product.tiling, dtype_);
    sweep(kernel_, {&product.queries, &product.keys},
          {corner[kBatch], corner[kRow], corner[kColumn], kernel_.u32(0)},
          kernel_.uniform(products_.scores[number].sizes[kDepth]), product.tiling.depth,
          [&](Scalar) { sums.add(matrices_of(product.queries), matrices_of(product.keys)); });
    sums.spill(shared_);
    const auto [queries, keys] = workers_of(kernel_.thread(), kAttentionTiling);
    Quads quads;
    for (int query = 0; query < kLanes; ++query) {
      const Scalar row = queries * kLanes + query;
      quads.push_back(shared_.get(row * MatrixSums::row_stride(product.tiling) + keys));
      for (Scalar& score : quads.back()) score = bitcast(score, DType::f32);
    }
    return quads;
  }

  void add_to_sum(size_t number, const Quads& weights, const Scalars& corner) override {
    share(weights);
    Sum& sum = sums_[number];
    const bool along_depth = !products_.is_over_queries;
    const PanelLayout layout({kAttentionSide, kAttentionSide, kSide}, kRow, along_depth);
    const auto [origin, end] =
        part_of_sum(kernel_, products_.sums[number], corner, products_.is_over_queries);
    sweep(kernel_, {&sum.values}, origin, end, sum.tiling.depth, [&](Scalar first) {
      const Scalar start = along_depth ? first / kPacked : first * kWeightsStride;
      const auto rows = [&](const CooperativeMatrices& matrices, Scalar line, int offset,
                            int depth) {
        return layout.matrix(matrices, shared_, start, line, offset, depth);
      };
      sum.sums.add(rows, matrices_of(sum.values));
    });
  }

  void write_sum(size_t number) override { sums_[number].sums.write(sums_[number].tile, shared_); }

 private:
  struct Scores {
    Scores(MatrixProducts& owner, const Contraction& product, const Tiling& tiling)
        : tiling(tiling),
          queries(owner.kernel_, product, tiling, kRow, owner.shared_, 0),
          keys(owner.kernel_, product, tiling, kColumn, owner.shared_, kLeftVectors) {}

    Tiling tiling;
    MatrixPanel queries;
    MatrixPanel keys;
  };

  struct Sum {
    Sum(MatrixProducts& owner, const Contraction& product, const Tiling& given)
        : tiling(given),
          tile(owner.kernel_, product, tiling, owner.products_.share_of_workgroup(owner.kernel_)),
          values(owner.kernel_, product, tiling, kColumn, owner.shared_, kLeftVectors),
          sums(owner.kernel_, tiling, product.dtype) {}

    Tiling tiling;
    Tile tile;
    MatrixPanel values;
    MatrixSums sums;
  };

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
    kernel_.barrier();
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
    if (product.dtype != dtype || !fits(unit, tiling_of_scores(unit, product))) return nullptr;
  }
  for (const Contraction& sum : products.sums) {
    if (sum.dtype != dtype || !fits(unit, tiling_of_sum(unit, sum))) return nullptr;
  }
  return std::make_unique<MatrixProducts>(kernel, products);
}

}  // namespace sterling::compiler
