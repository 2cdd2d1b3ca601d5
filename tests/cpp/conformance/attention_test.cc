#include "support/attention.h"

#include <array>
#include <cmath>
#include <cstdlib>

#include "conformance/fixture.h"
#include "passes/attention/fusing.h"

namespace sterling::testing {
namespace {

using ir::Tensor;
using ir::Tensors;

// Small attention is fused too while one of these lives.
struct AlwaysFused {
  AlwaysFused() { setenv("STERLING_FUSED_ATTENTION", "1", 1); }
  AlwaysFused(const AlwaysFused&) = delete;
  AlwaysFused& operator=(const AlwaysFused&) = delete;
  ~AlwaysFused() { unsetenv("STERLING_FUSED_ATTENTION"); }
};

struct Sizes {
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t width;
};

// Values below 1 keep the scores, and so the slack of their exponentials, small.
AttentionInputs inputs_of(const std::function<Tensor(Literal)>& input, Random& random, DType dtype,
                          const Sizes& sizes) {
  const auto tensor = [&](int64_t length, int64_t size) {
    Literal values({dtype, {1, sizes.heads, length, size}});
    for (int64_t i = 0; i < values.size(); ++i)
      values.set_real(i, static_cast<double>(random.between(-32, 32)) / 64);
    return input(values);
  };
  return {tensor(sizes.queries, sizes.depth), tensor(sizes.keys, sizes.depth),
          tensor(sizes.keys, sizes.width), tensor(sizes.queries, sizes.width)};
}

void expect_no_scores(const ir::Program& program, const Sizes& sizes) {
  const ir::Program fused = passes::with_fused_attention(program, {.fuses_any_size = true});
  for (const ir::Node& node : fused.nodes) {
    if (node.prim != ir::Prim::matmul) continue;
    ADD_FAILURE() << "a product is left, of " << sizes.queries << " by " << sizes.keys;
  }
}

TEST_P(Conformance, AttentionOfManySizes) {
  const AlwaysFused always;
  for (const Sizes& sizes :
       {Sizes{2, 64, 128, 16, 64}, Sizes{3, 67, 5, 3, 70}, Sizes{1, 10, 99, 130, 256}}) {
    const Sample sample = finish(attention_and_gradients(
        inputs_of([&](Literal x) { return input(std::move(x)); }, random(), DType::f32, sizes)));
    expect_no_scores(sample.program, sizes);
    check(sample);
    if (compiles_slowly()) break;
  }
}

// The first queries see no key at all, and one key's value is not finite in the second round.
TEST_P(Conformance, AttentionSkipsOnlyWhatChangesNothing) {
  const AlwaysFused always;
  const Sizes sizes{2, 130, 200, 4, 4};
  for (double last_value : {1.0, HUGE_VAL}) {
    AttentionInputs in =
        inputs_of([&](Literal x) { return input(std::move(x)); }, random(), DType::f32, sizes);
    const Tensor key = iota(builder(), DType::i32, sizes.keys, 0, 2);
    in.values = select(equal(key, sizes.keys - 1), input(Literal::of_real(DType::f32, last_value)),
                       in.values);
    Literal is_padding({DType::boolean, {1, sizes.heads, sizes.queries, 1}});
    is_padding.set_bits(3, 1);
    const Tensor padding = input(is_padding);
    in.masked = [&](const Tensor& scores) {
      return select(padding, -1e9, causally_masked(scores));
    };
    const Sample sample = finish(attention_and_gradients(in));
    expect_no_scores(sample.program, sizes);
    check(sample);
  }
}

// The band hides whole tiles on both of its sides, and all the keys from the last queries.
TEST_P(Conformance, AttentionInABand) {
  const AlwaysFused always;
  const Sizes sizes{2, 200, 150, 4, 4};
  AttentionInputs in =
      inputs_of([&](Literal x) { return input(std::move(x)); }, random(), DType::f32, sizes);
  const Tensor lag = iota(builder(), DType::i32, sizes.queries, 0, 2) -
                     iota(builder(), DType::i32, sizes.keys, 1, 2);
  in.masked = [&](const Tensor& scores) { return select((lag < 0) | (lag > 9), -3, scores); };
  check(finish(attention_and_gradients(in)));
}

// Each row of the bias gives the running maximum another course.
TEST_P(Conformance, AttentionWhateverTheOrderOfItsLogits) {
  const AlwaysFused always;
  const Sizes sizes{1, 9, 261, 4, 4};
  Literal bias({DType::f32, {sizes.queries, sizes.keys}});
  for (int64_t key = 0; key < sizes.keys; ++key) {
    const auto place = static_cast<double>(key);
    const std::array by_query = {place / 8,
                                 -place / 8,
                                 key == 260 ? 200. : 0.,
                                 key < 200 ? -HUGE_VAL : 0.,
                                 key == 70 ? 0. : -HUGE_VAL,
                                 -HUGE_VAL,
                                 key == 70 ? HUGE_VAL : 0.,
                                 key == 70 ? std::nan("") : 0.,
                                 key < 130 ? -3e38 : 3e38};
    for (int64_t query = 0; query < sizes.queries; ++query)
      bias.set_real(query * sizes.keys + key, by_query.at(query));
  }
  AttentionInputs in =
      inputs_of([&](Literal x) { return input(std::move(x)); }, random(), DType::f32, sizes);
  in.masked = [&](const Tensor& scores) { return scores + input(bias); };
  check(finish({attention_and_gradients(in)[0]}));
}

// One head's first three tiles are padding, and all of the other's.
TEST_P(Conformance, AttentionCountsTheKeysThatItSkips) {
  const AlwaysFused always;
  const Sizes sizes{2, 5, 203, 4, 4};
  for (const auto& [dtype, filling] : {std::pair{DType::f32, 2.0}, std::pair{DType::f32, -HUGE_VAL},
                                       std::pair{DType::f16, -1.0}}) {
    AttentionInputs in =
        inputs_of([&](Literal x) { return input(std::move(x)); }, random(), dtype, sizes);
    Literal is_shown({DType::boolean, {1, sizes.heads, 1, sizes.keys}});
    for (int64_t key = 195; key < sizes.keys; ++key) is_shown.set_bits(key, 1);
    const Tensor hidden = input(Literal::of_real(dtype, filling));
    in.masked = [&](const Tensor& scores) { return select(input(is_shown), scores, hidden); };
    check(finish({attention_and_gradients(in)[0]}));
  }
}

// The softmax's totals share a composite, and tell the other four which tiles they need.
TEST_P(Conformance, CausalAttentionNeedsOnlyItsLowerTiles) {
  AttentionInputs in = inputs_of([&](Literal x) { return input(std::move(x)); }, random(),
                                 DType::f32, {1, 200, 200, 4, 4});
  in.masked = causally_masked;
  Sample sample = finish(attention_and_gradients(in));
  ir::Program fused = passes::with_fused_attention(sample.program, {.fuses_any_size = true});
  std::vector<ir::NodeId> tiles_needed;
  for (const ir::Node& node : fused.nodes) {
    if (is_loop_of(ir::Loop::Kind::attention, node)) tiles_needed.push_back(node.operands.back());
  }
  ASSERT_EQ(tiles_needed.size(), 5);
  fused.outputs = {tiles_needed[1]};
  sample.program = fused;
  const Literal is_needed = run(sample).value()[0];
  ASSERT_EQ(is_needed.size(), 16);
  for (int tile = 0; tile < 16; ++tile)
    EXPECT_EQ(is_needed.bits(tile) != 0, tile % 4 <= tile / 4) << tile;
}

TEST_P(Conformance, AttentionInHalfTypes) {
  const AlwaysFused always;
  for (const auto& [dtype, sizes] : {std::pair{DType::f16, Sizes{1, 330, 321, 24, 8}},
                                     std::pair{DType::f16, Sizes{2, 96, 40, 72, 136}},
                                     std::pair{DType::bf16, Sizes{1, 33, 70, 5, 100}}}) {
    AttentionInputs in =
        inputs_of([&](Literal x) { return input(std::move(x)); }, random(), dtype, sizes);
    const Tensor is_kept = input(DType::boolean, {1, sizes.heads, sizes.queries, sizes.keys});
    in.masked = causally_masked;
    in.dropped = [&](const Tensor& weights) { return select(is_kept, weights * 2, 0); };
    const Sample sample = finish(attention_and_gradients(in));
    expect_no_scores(sample.program, sizes);
    check(sample);
    if (compiles_slowly()) break;
  }
}

TEST_P(Conformance, CountsBeyond32Bits) {
  if (engines_under_test()[GetParam()].name != "vulkan") GTEST_SKIP() << "it would be stored";
  const int64_t side = 1 << 18;
  const Tensor counts = reshape(iota(builder(), DType::i64, side * side), {side, side});
  const Sample sample = finish({slice(counts, {side - 2, 5}, {2, 3}, {1, 7})});
  const Literal found = run(sample).value()[0];
  for (int64_t i = 0; i < 6; ++i)
    EXPECT_EQ(found.integer(i), (side - 2 + i / 3) * side + 5 + i % 3 * 7);
}

}  // namespace
}  // namespace sterling::testing
