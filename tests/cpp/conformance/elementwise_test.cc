#include <cmath>
#include <numbers>

#include "conformance/fixture.h"
#include "ir/interpreter/interpreter.h"
#include "support/slack.h"

namespace sterling::testing {
namespace {

using ir::Prim;
using ir::Tensor;
using ir::Tensors;

constexpr int64_t kDraws = 6000;

Literal joined(const Literal& front, const Literal& back) {
  Bytes bytes = front.bytes();
  bytes.insert(bytes.end(), back.bytes().begin(), back.bytes().end());
  return {{front.dtype(), {front.size() + back.size()}}, bytes};
}

// Every pairing of edge values (`side` chooses which half of the pair), then random bit patterns,
// then numbers of the sizes at which functions bend, overflow and change method.
Literal whole_range(Random& random, DType dtype, int side) {
  const Literal edges = edge_values(dtype);
  const int64_t count = edges.size();
  Literal pairs({dtype, {count * count}});
  for (int64_t i = 0; i < pairs.size(); ++i) {
    pairs.set_bits(i, edges.bits(side == 0 ? i / count : i % count));
  }
  Literal moderate({dtype, {kDraws}});
  for (int64_t i = 0; i < kDraws; ++i) {
    const double scale = random.pick({1e-3, 0.1, 1.0, 4.0, 12.0, 110.0, 800.0, 1e5});
    const double centre = random.pick({0, 0, 0, 1, -1});
    moderate.set_real(i, centre + random.real(-scale, scale));
  }
  return joined(joined(pairs, random.literal({dtype, {kDraws}}, Data::any_bits)), moderate);
}

// In units in the last place. A zero of the wrong sign is infinitely far off.
double error_of(Prim prim, DType dtype, double actual, double expected) {
  if (actual == 0 && may_flush(dtype, expected)) return 0;
  if (actual == 0 && expected == 0 && prim != Prim::min && prim != Prim::max) {
    return std::signbit(actual) == std::signbit(expected) ? 0 : HUGE_VAL;
  }
  return distance(actual, expected) / ulp_at(dtype, expected);
}

std::string inaccuracies(Prim prim, const Sample& sample, const Literal& actual) {
  const Literal& x = sample.inputs.front();
  const Literal& y = sample.inputs.back();
  const DType dtype = x.dtype();
  const Literal expected = ir::evaluate(sample.program, sample.inputs)[0];
  const bool rounds_correctly = has_trait(prim, ir::kRoundsCorrectly);
  const double allowed = rounds_correctly ? 0 : allowed_ulps(prim, dtype);
  std::string report;
  int count = 0;
  double worst = 0;
  for (int64_t i = 0; i < actual.size(); ++i) {
    if (may_flush(dtype, x.real(i)) || may_flush(dtype, y.real(i))) continue;
    const double error = error_of(prim, dtype, actual.real(i), expected.real(i));
    if (error <= allowed || (++count > 4 && error <= 2 * worst)) continue;
    worst = std::max(worst, error);
    report += formatted("  ({}, {}) gives {}, not {}: {:.3g} ulps\n", x.real(i), y.real(i),
                        actual.real(i), expected.real(i), error);
  }
  if (count == 0) return "";
  return formatted("{} on {} is over {} ulps for {} arguments\n{}", name_of(prim), dtype, allowed,
                   count, report);
}

TEST_P(Conformance, FloatFunctionsAreAccurateOverTheirWholeRange) {
  for (Prim prim : {Prim::neg,   Prim::abs,  Prim::floor, Prim::ceil, Prim::round, Prim::sqrt,
                    Prim::rsqrt, Prim::exp,  Prim::expm1, Prim::log,  Prim::log1p, Prim::sin,
                    Prim::cos,   Prim::tanh, Prim::erf,   Prim::erfc, Prim::add,   Prim::sub,
                    Prim::mul,   Prim::div,  Prim::rem,   Prim::pow,  Prim::min,   Prim::max}) {
    for (DType dtype : kFloatDTypes) {
      const Tensor x = input(whole_range(random(), dtype, 0));
      const Sample sample = finish({has_trait(prim, ir::kUnary)
                                        ? unary(prim, x)
                                        : binary(prim, x, input(whole_range(random(), dtype, 1)))});
      if (const auto outputs = run(sample)) {
        const std::string report = inaccuracies(prim, sample, outputs->at(0));
        if (!report.empty()) ADD_FAILURE() << report;
      }
    }
  }
}

// A result may be the other neighbour only if the true value lies almost midway between the two.
TEST_P(Conformance, FunctionsOfEveryHalfAreRoundedAlmostCorrectly) {
  const auto functions_of = [](const Tensor& x) {
    return Tensors{exp(x), unary(Prim::tanh, x), unary(Prim::erf, x), unary(Prim::erfc, x),
                   1 / (1 + exp(-x))};
  };
  for (DType dtype : {DType::f16, DType::bf16}) {
    Literal all({dtype, {1 << 16}});
    for (int64_t i = 0; i < all.size(); ++i) all.set_bits(i, i);
    const Tensor x = input(all);
    const Sample precise = so_far(functions_of(cast(x, DType::f32)));
    Tensors rounded = functions_of(cast(x, DType::f32));
    for (Tensor& y : rounded) y = cast(y, dtype);
    const std::vector<Literal> found = run(finish(rounded)).value();
    const std::vector<Literal> expected = ir::evaluate(precise.program, precise.inputs);
    for (size_t k = 0; k < found.size(); ++k) {
      Literal nearest({dtype, {1}});
      for (int64_t i = 0; i < all.size(); ++i) {
        const double truth = expected[k].real(i);
        nearest.set_real(0, truth);
        if (may_flush(DType::f32, all.real(i)) || may_flush(DType::f32, truth)) continue;
        if (distance(found[k].real(i), nearest.real(0)) == 0) continue;
        ASSERT_LE(distance(found[k].real(i), truth), 0.51 * ulp_at(dtype, truth))
            << "function " << k << " of " << all.real(i) << " in " << name_of(dtype);
      }
    }
  }
}

// Random arguments seldom come near a zero of sin or cos, or give a large power that is in range.
TEST_P(Conformance, Float64FunctionsAreAccurateWhereTheyMagnifyErrors) {
  Literal angles({DType::f64, {kDraws}});
  Literal bases = angles;
  Literal exponents = angles;
  for (int64_t i = 0; i < kDraws; ++i) {
    angles.set_real(i, std::round(std::exp2(random().real(0, 50))) * (std::numbers::pi / 2));
    bases.set_real(i, 1 + random().real(-0.3, 0.45) * random().pick({1.0, 1.0, 1e-9}));
    exponents.set_real(i, random().real(-700, 700) / std::log(bases.real(i)));
  }
  for (Prim prim : {Prim::sin, Prim::cos, Prim::pow}) {
    const Sample sample = finish({prim == Prim::pow ? binary(prim, input(bases), input(exponents))
                                                    : unary(prim, input(angles))});
    if (const auto outputs = run(sample)) {
      EXPECT_EQ(inaccuracies(prim, sample, outputs->at(0)), "");
    }
  }
}

TEST_P(Conformance, ComparisonsAndSelect) {
  for (DType dtype : kAllDTypes) {
    const Tensor x = input(whole_range(random(), dtype, 0));
    const Tensor y = input(whole_range(random(), dtype, 1));
    Tensors outputs = {equal(x, y), not_equal(x, y), is_nan(x),
                       select(input(DType::boolean, x.shape()), x, y)};
    if (dtype != DType::boolean) outputs.insert(outputs.end(), {x < y, x <= y});
    check(outputs);
  }
}

TEST_P(Conformance, IntegerAndBoolArithmetic) {
  for (DType dtype : kAllDTypes) {
    if (is_float(dtype)) continue;
    const Tensor x = input(whole_range(random(), dtype, 0));
    const Tensor y = input(whole_range(random(), dtype, 1));
    Tensors outputs = {~x, x & y, x | y, x ^ y, minimum(x, y), maximum(x, y)};
    if (is_integer(dtype)) {
      // The last three see whether narrow results wrap before they are used again.
      outputs.insert(outputs.end(), {-x, abs(x), x + y, x - y, x * y, x / y, x % y, x << y, x >> y,
                                     x * y < x, (x + y) / 3, cast(-x, DType::i64)});
    }
    if (dtype == DType::u32) outputs.push_back(mul_high(x, y));
    check(outputs);
  }
}

TEST_P(Conformance, Casts) {
  for (DType from : kAllDTypes) {
    // Apart, so that an engine without float64 is still held to the rest.
    for (bool to_float64 : {false, true}) {
      const Tensor x = input(whole_range(random(), from, 0));
      Tensors outputs;
      for (DType to : kAllDTypes) {
        if ((to == DType::f64) == to_float64) outputs.push_back(cast(x, to));
      }
      check(outputs);
    }
  }
}

TEST_P(Conformance, NarrowingRoundsEvenWhenWidenedAgain) {
  // Ties, subnormals, and either side of overflow.
  const Literal hard =
      literal_of({DType::f32, {8}}, {2049, 2051, 0x1p-25, 0x3p-25, -0x1p-26, 1e-6, 65519, 65520});
  for (const Literal& values : {random().literal({DType::f32, {256}}, Data::ordinary),
                                random().literal({DType::f32, {256}}, Data::edgy), hard}) {
    const Tensor x = input(values);
    check({cast(cast(x, DType::f16), DType::f32), cast(cast(x, DType::bf16), DType::f32)});
  }
}

// The results of arithmetic have a faster rounding than other values do.
TEST_P(Conformance, ComputedValuesRoundToEvenBfloat16) {
  std::vector<double> values = {HUGE_VAL, 0.0};
  for (uint32_t kept : {0x0080, 0x0081, 0x3f80, 0x3f81, 0x3ffe, 0x3fff, 0x7f7e, 0x7f7f}) {
    for (uint32_t dropped : {0, 1, 0x7f7f, 0x7fff, 0x8000, 0x8001, 0xff80, 0xffff})
      values.push_back(std::bit_cast<float>(kept << 16 | dropped));
  }
  const Tensor x = input(literal_of({DType::f32, {std::ssize(values)}}, values));
  const Tensor signs = input(literal_of({DType::f32, {2, 1}}, {1, -1}));
  const Tensor nan = input(literal_of({DType::f32, {}}, {NAN}));
  check({bitcast(cast(x * signs, DType::bf16), DType::u16), cast(x * nan, DType::bf16)});
}

TEST_P(Conformance, Bitcasts) {
  for (DType dtype : kFloatDTypes) {
    const DType bits = unsigned_of_size(size_of(dtype));
    check({bitcast(input(dtype, {101}, Data::any_bits), bits),
           bitcast(input(bits, {101}, Data::any_bits), dtype)});
  }
  check({bitcast(input(DType::i8, {7}), DType::u8) / 3,
         bitcast(input(DType::f16, {8}), DType::bf16)});
}

TEST_P(Conformance, BroadcastOperands) {
  for (const Shape& shape : {Shape{1, 1, 1}, {3, 5, 7}, {2, 33, 64}, {4, 4, 6}, {3, 301, 257}}) {
    const Tensor x = input(DType::f32, shape);
    const Tensor row = input(DType::f32, {shape[2]});
    const Tensor column = input(DType::f32, {shape[0], shape[1], 1});
    check({(x - row) * column + input(DType::f32, {}), row * column, row + 1});
  }
}

TEST_P(Conformance, ConstantsKeepEveryBitAndTheirIdentity) {
  for (const auto& [scale, shift] : {std::pair{1.0, 23.0}, {12.0, 3.0}, {1.0 / 3, 0.1}}) {
    const Tensor x = input(literal_of({DType::f32, {3}}, {1, 2, -1.0 / 3}));
    check({x * scale + shift, equal(abs(x), scale), minimum(x, HUGE_VAL) + 0.0, x * NAN});
  }
}

TEST_P(Conformance, LongChainsAndWideExpressions) {
  Tensor chain = input(DType::i32, {5});
  for (int i = 0; i < 2500; ++i) chain = chain * 3 + 1;
  check({chain});

  Tensors terms;
  for (int i = 0; i < 80; ++i) terms.push_back(input(DType::f32, {6}));
  for (size_t i = 0; i + 1 < terms.size(); i += 2) terms.push_back(terms[i] + terms[i + 1]);
  check(terms);
}

}  // namespace
}  // namespace sterling::testing
