#include <cmath>

#include "conformance/fixture.h"

namespace sterling::testing {
namespace {

using ir::Combiner;
using ir::Tensor;
using ir::Tensors;

std::vector<Combiner> combiners_for(DType dtype) {
  if (dtype == DType::boolean) return {Combiner::min, Combiner::max};
  return {Combiner::sum, Combiner::product, Combiner::min, Combiner::max};
}

TEST_P(Conformance, EveryCombinerOnEveryType) {
  for (DType dtype : kAllDTypes) {
    for (Data data : {Data::ordinary, Data::edgy}) {
      const Tensor x = input(dtype, {9, 5}, data);
      const Tensor base = input(dtype, {4, 5}, data);
      const Tensor rows = input(random().integers({DType::i32, {9}}, -1, 4));
      Tensors outputs = {scatter(Combiner::last, base, rows, x)};
      for (Combiner how : combiners_for(dtype)) {
        outputs.insert(outputs.end(), {reduce(how, x, {0}), reduce(how, x, {1}), scan(how, x, 0),
                                       scan(how, x, 1)});
        check(so_far({scatter(how, base, rows, x)}));  // apart: an engine may refuse one
      }
      check(outputs);
    }
  }
}

TEST_P(Conformance, ReductionLayouts) {
  const std::vector<std::pair<Shape, Ints>> layouts = {{{2}, {0}},
                                                       {{100003}, {0}},
                                                       {{131072}, {0}},
                                                       {{1001, 3}, {1}},
                                                       {{37, 129}, {1}},
                                                       {{64, 1024}, {1}},
                                                       {{3, 40001}, {1}},
                                                       {{3, 1001}, {0}},
                                                       {{129, 37}, {0}},
                                                       {{2048, 64}, {0}},
                                                       {{40001, 3}, {0}},
                                                       {{5, 301, 7}, {1}},
                                                       {{8, 49, 128}, {1}},
                                                       {{33, 6, 65}, {0, 2}},
                                                       {{4, 14, 14, 32}, {0, 1, 2}},
                                                       {{3, 4, 5, 6, 7}, {1, 3}}};
  for (const auto& [shape, axes] : layouts) {
    const Tensor whole = input(DType::f32, shape, Data::whole);
    const Tensor real = input(DType::f32, shape);
    check({reduce(Combiner::sum, whole, axes), reduce(Combiner::sum, whole * whole, axes),
           reduce(Combiner::sum, real, axes), reduce(Combiner::max, real, axes),
           reduce(Combiner::sum, input(DType::i64, shape, Data::any_bits), axes)});
  }
}

TEST_P(Conformance, ReductionsThatMergeIntoTheirOperands) {
  const auto product = [&] {
    return matmul(transpose(input(DType::f32, {3, 4, 9, 5}, Data::whole), {0, 1, 3, 2}),
                  input(DType::f32, {3, 4, 9, 7}, Data::whole));
  };
  const Tensor x = input(DType::i32, {3, 4, 5, 6});
  const auto most = [](const Tensor& of, const Ints& axes) {
    return reduce(Combiner::max, of, axes);
  };
  check({reduce(Combiner::sum, product(), {0}), reduce(Combiner::sum, product(), {1}),
         reduce(Combiner::sum, product(), {0, 1}), reduce(Combiner::sum, product(), {0, 2}),
         most(product(), {0}), most(most(x, {1}), {0, 2}), most(most(most(x, {3}), {0}), {1}),
         reduce(Combiner::min, most(x, {2}), {2})});
}

// Each pair of fusions differs in one detail, and the last three are the same but for their inputs.
TEST_P(Conformance, FusionsThatAreNearlyAlike) {
  const auto square = [&] { return input(DType::f32, {8, 8}, Data::whole); };
  const auto row = [&](int64_t first) { return slice_axis(square(), 0, first, 1); };
  const Tensor shared = square();
  const auto layer = [&] { return matmul(maximum(matmul(square(), square()), 0), square()); };
  check({square() * 2, square() * 3, square() - square(), shared - transpose(shared, {1, 0}),
         square() - transpose(square(), {1, 0}), -row(1), -row(2),
         reduce(Combiner::sum, square(), {0}), reduce(Combiner::sum, square(), {1}),
         reduce(Combiner::max, square(), {1}), layer(), layer(), layer()});
}

TEST_P(Conformance, LongSumsDoNotStall) {
  for (DType dtype : {DType::f16, DType::bf16}) {
    const Tensor ones = input(random().integers({dtype, {5000, 2}}, 1, 1));
    const Tensor first_row = input(Literal({DType::i32, {5000}}));
    check({reduce_all(Combiner::sum, ones), reduce(Combiner::sum, ones, {0}),
           scan(Combiner::sum, ones, 0), matmul(transpose(ones, {1, 0}), ones),
           scatter(Combiner::sum, input(dtype, {3, 2}, Data::whole), first_row, ones)});
  }
  const Tensor tenths = broadcast_to(input(Literal::of_real(DType::f32, 0.1)), {500000, 2});
  check({reduce_all(Combiner::sum, tenths), reduce(Combiner::sum, tenths, {0})});
}

TEST_P(Conformance, LongScans) {
  const std::vector<std::pair<Shape, int>> layouts = {
      {{70001}, 0},     {{4096}, 0},   {{5, 1025}, 1}, {{3001, 3}, 0},
      {{3, 260, 8}, 1}, {{700, 2}, 1}, {{70, 132}, 1}, {{3, 9000}, 1}};
  for (const auto& [shape, axis] : layouts) {
    const Tensor whole = input(DType::f32, shape, Data::whole);
    check({scan(Combiner::sum, whole, axis), scan(Combiner::sum, reverse(whole, {axis}), axis),
           scan(Combiner::max, input(DType::f32, shape), axis),
           scan(Combiner::sum, input(DType::i64, shape, Data::any_bits), axis)});
  }
}

TEST_P(Conformance, ScatterWithManyDuplicates) {
  // Rows, updates and the width of each.
  for (const Ints& sizes : {Ints{1, 3000, 1}, {7, 5001, 3}, {300, 1024, 64}, {20000, 33, 2}}) {
    for (DType dtype : {DType::f32, DType::i64}) {
      const Tensor base = input(dtype, {sizes[0], sizes[2]}, Data::whole);
      const Tensor rows = input(random().integers({DType::i64, {sizes[1]}}, -2, sizes[0] + 1));
      const Tensor whole = input(dtype, {sizes[1], sizes[2]}, Data::whole);
      const Tensor distinct = input(dtype, whole.shape());
      check({scatter(Combiner::sum, base, rows, whole),
             scatter(Combiner::max, base, rows, distinct),
             scatter(Combiner::last, base, rows, distinct)});
    }
  }
  const Tensor far_rows = input(edge_values(DType::i64));
  const Tensor base = input(DType::f32, {4});
  check({scatter(Combiner::sum, base, far_rows, input(DType::f32, far_rows.shape()))});
}

TEST_P(Conformance, ArgsortIsStable) {
  for (const Shape& shape : {Shape{2}, {300, 7}, {5, 256}, {3, 2049}, {70001}}) {
    check({argsort(input(DType::u32, shape, Data::any_bits)),
           argsort(input(random().integers({DType::u32, shape}, -2, 2)))});
  }
}

TEST_P(Conformance, MatmulSizes) {
  // m, k, n
  for (const Ints& s : {Ints{1, 1, 1},
                        {5, 7, 3},
                        {4, 8, 12},
                        {1, 300, 65},
                        {65, 300, 1},
                        {33, 1, 47},
                        {64, 64, 64},
                        {128, 32, 256},
                        {129, 17, 131},
                        {132, 36, 68},
                        {1001, 9, 10},
                        {3, 20011, 5},
                        {16, 4096, 16},
                        {1, 70000, 1}}) {
    const Tensor a = input(DType::f32, {s[0], s[1]}, s[1] > 100 ? Data::whole : Data::ordinary);
    const Tensor b = input(DType::f32, {s[1], s[2]}, s[1] > 100 ? Data::whole : Data::ordinary);
    check({matmul(a, b)});
  }
}

TEST_P(Conformance, MatmulOfTransposedOperands) {
  for (const Ints& s : {Ints{13, 7, 9}, {64, 48, 128}, {68, 20, 36}, {6, 3000, 4}}) {
    const Tensor a = input(DType::f32, {s[0], s[1]}, Data::whole);
    const Tensor b = input(DType::f32, {s[1], s[2]}, Data::whole);
    const Tensor at = transpose(input(DType::f32, {s[1], s[0]}, Data::whole), {1, 0});
    const Tensor bt = transpose(input(DType::f32, {s[2], s[1]}, Data::whole), {1, 0});
    check({matmul(at, b), matmul(a, bt), matmul(at, bt), matmul(reverse(a, {1}), reverse(b, {1}))});
  }
}

TEST_P(Conformance, MatmulBatchesAndTypes) {
  for (DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i32, DType::i64}) {
    const Data data = is_float(dtype) ? Data::ordinary : Data::any_bits;
    const Tensor a = input(dtype, {2, 3, 5, 7}, data);
    const Tensor heads = transpose(input(dtype, {2, 32, 3, 16}, data), {0, 2, 1, 3});
    check({matmul(a, input(dtype, {2, 3, 7, 4}, data)), matmul(a, input(dtype, {3, 7, 9}, data)),
           matmul(heads, transpose(heads, {0, 1, 3, 2}))});
  }
}

// Large enough for matrix units, with operands that can and cannot be loaded as whole vectors.
TEST_P(Conformance, MatmulOfHalfTypes) {
  for (DType dtype : {DType::f16, DType::bf16}) {
    for (const Ints& s : {Ints{136, 72, 144}, {131, 67, 133}, {24, 2056, 32}}) {
      const Tensor a = input(dtype, {s[0], s[1]});
      const Tensor b = input(dtype, {s[1], s[2]});
      const Tensor at = transpose(input(dtype, {s[1], s[0]}), {1, 0});
      const Tensor bt = transpose(input(dtype, {s[2], s[1]}), {1, 0});
      check({maximum(matmul(a, b) + input(dtype, {s[2]}), 0), matmul(at, bt)});
    }
  }
}

TEST_P(Conformance, MatmulWithWorkBeforeAndAfter) {
  for (const Ints& s : {Ints{7, 5, 3}, {64, 32, 64}, {8, 2500, 4}}) {
    const Tensor x = input(DType::f32, {s[0], s[1]}, Data::whole);
    const Tensor product = matmul(x + 1, input(DType::f32, {s[1], s[2]}, Data::whole));
    const Tensor biased = product + input(DType::f32, {s[2]});
    check({maximum(biased, 0), transpose(biased, {1, 0}), product < 0});
  }
}

TEST_P(Conformance, MatmulKeepsNanInItsOwnRow) {
  const Tensor a = input(literal_of({DType::f32, {3, 3}}, {1, 2, 3, NAN, 5, 6, HUGE_VAL, 8, 9}));
  const Tensor b = input(literal_of({DType::f32, {3, 1}}, {1, 0, 2}));
  const auto outputs = run(finish({matmul(a, b)}));
  ASSERT_TRUE(outputs);
  EXPECT_EQ(outputs->at(0).real(0), 7);
  EXPECT_TRUE(std::isnan(outputs->at(0).real(1)));
  EXPECT_EQ(outputs->at(0).real(2), HUGE_VAL);
}

}  // namespace
}  // namespace sterling::testing
