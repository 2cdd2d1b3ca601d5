#include <deque>

#include "compiler/kernels/attention/tile_products.h"
#include "compiler/kernels/register_tiles.h"

namespace sterling::compiler {
namespace {

// Each of the right operands' panels takes 8 KB, so that with the weights all fits in 32 KB.
constexpr int kMostDepth = 32;
// A software device takes long to compile each unrolled product.
constexpr int kLeastDepth = 8;
// The weights lie as a panel would lay them out: four depths, then one vector against bank
// conflicts.
constexpr int kSlab = ir::kAttentionTile + 1;

// Goes through a product's depth from `origin` up to `end`. For each part, the panels fill shared
// memory, and `multiply` is given the part's distance from `origin`. It begins with a barrier, so
// the panels may overwrite what the threads read before.
void sweep(Kernel& kernel, std::initializer_list<RegisterPanel*> panels, Scalars origin, Scalar end,
           int depth, const std::function<void(Scalar)>& multiply) {
  const Scalar begin = origin[kDepth];
  kernel.loop(begin, end, kernel.u32(depth), [&](Scalar start) {
    origin[kDepth] = start;
    for (RegisterPanel* panel : panels) panel->fetch(origin);
    kernel.barrier();
    for (RegisterPanel* panel : panels) panel->commit();
    kernel.barrier();
    multiply(start - begin);
  });
}

class RegisterProducts : public TileProducts {
 public:
  RegisterProducts(Kernel& kernel, const AttentionProducts& products)
      : kernel_(kernel),
        products_(products),
        left_(kernel, DType::f32, kLanes,
              products.sums.empty() ? most_vectors() : kSlab * kAttentionSide.workers),
        right_(kernel, DType::f32, kLanes, most_vectors()) {
    const int most_depth = kernel.device().is_software ? kLeastDepth : kMostDepth;
    for (const Contraction& product : products.scores) {
      scores_.emplace_back(
          *this, product,
          Tiling{kAttentionSide, kAttentionSide, depth_for(product, kLeastDepth, most_depth)});
    }
    for (const Contraction& sum : products.sums) {
      const int blocks = column_blocks(sum);
      sums_.emplace_back(*this, sum,
                         Tiling{kAttentionSide,
                                {kAttentionSide.workers, blocks},
                                std::min(most_depth, kMostDepth / blocks)});
    }
  }

  std::vector<Quads> scores(const Scalars& corner) override {
    std::vector<Quads> all(scores_.size());
    for (size_t i = 0; i < all.size(); ++i) all[i] = scores_of(i, corner);
    return all;
  }

  void add_to_sums(std::span<const Quads> weights, const Scalars& corner) override {
    for (size_t i = 0; i < weights.size(); ++i) add_to_sum(i, weights[i], corner);
  }

  void write_sum(size_t number) override { sums_[number].sums.write(sums_[number].tile); }

 private:
  struct Scores {
    Scores(RegisterProducts& owner, const Contraction& product, const Tiling& tiling)
        : tiling(tiling),
          queries(owner.kernel_, product, tiling, kRow, owner.left_),
          keys(owner.kernel_, product, tiling, kColumn, owner.right_) {}

    Tiling tiling;
    RegisterPanel queries;
    RegisterPanel keys;
  };

  struct Sum {
    Sum(RegisterProducts& owner, const Contraction& product, const Tiling& given)
        : tiling(given),
          tile(owner.kernel_, product, tiling, owner.products_.share_of_workgroup(owner.kernel_)),
          values(owner.kernel_, product, tiling, kColumn, owner.right_),
          sums(owner.kernel_, tiling, DType::f32) {}

    Tiling tiling;
    Tile tile;
    RegisterPanel values;
    RegisterSums sums;
  };

  Quads scores_of(size_t number, const Scalars& corner) {
    Scores& product = scores_[number];
    const RegisterSums sums(kernel_, product.tiling, DType::f32);
    sweep(kernel_, {&product.queries, &product.keys},
          {corner[kBatch], corner[kRow], corner[kColumn], kernel_.u32(0)},
          kernel_.uniform(products_.scores[number].sizes[kDepth]), product.tiling.depth,
          [&](Scalar) { sums.add(fragments_of(product.queries), fragments_of(product.keys)); });
    Quads quads;
    for (int query = 0; query < kLanes; ++query) quads.push_back(sums.quad(query).sums);
    return quads;
  }

  void add_to_sum(size_t number, const Quads& weights, const Scalars& corner) {
    share(weights);
    Sum& sum = sums_[number];
    const Scalar start = corner[products_.walked()];
    const Scalars origin = {corner[kBatch], kernel_.u32(0), kernel_.u32(0), start};
    const Scalar end =
        lesser(start + ir::kAttentionTile, kernel_.uniform(products_.sums[number].sizes[kDepth]));
    sweep(kernel_, {&sum.values}, origin, end, sum.tiling.depth, [&](Scalar first) {
      const auto rows = [&](Scalar worker, int depth) {
        return left_.get(first / kLanes * kSlab + worker +
                         (depth / kLanes * kSlab + depth % kLanes * kAttentionSide.workers));
      };
      sum.sums.add(rows, fragments_of(sum.values));
    });
  }

  static int most_vectors() {
    return RegisterPanel::most_vectors({kAttentionSide, kAttentionSide, kMostDepth}, kRow);
  }

  // Each vector has four lines of the side that the workgroup owns.
  void share(const Quads& weights) {
    auto [walked, owned] = workers_of(kernel_.thread(), kAttentionTiling);
    if (!products_.is_over_queries) std::swap(walked, owned);
    kernel_.barrier();
    for (int depth = 0; depth < kLanes; ++depth) {
      Scalars lines;
      for (int line = 0; line < kLanes; ++line)
        lines.push_back(products_.is_over_queries ? weights[depth][line] : weights[line][depth]);
      left_.set(walked * kSlab + owned + depth * kAttentionSide.workers, lines);
    }
  }

  Kernel& kernel_;
  const AttentionProducts& products_;
  SharedArray left_;  // the queries, and later the weights
  SharedArray right_;
  std::deque<Scores> scores_;
  std::deque<Sum> sums_;
};

}  // namespace

std::unique_ptr<TileProducts> products_in_registers(Kernel& kernel,
                                                    const AttentionProducts& products) {
  return std::make_unique<RegisterProducts>(kernel, products);
}

}  // namespace sterling::compiler
