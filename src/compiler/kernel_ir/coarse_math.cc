#include "compiler/kernel_ir/coarse_math.h"

#include <array>
#include <numbers>

#include "compiler/kernel_ir/math.h"
#include "compiler/kernel_ir/series.h"

namespace sterling::compiler::coarse {
namespace {

// For x from 0, erfc(x) = exp(-x²) t P(t - 0.5) with t = 2 / (2 + x). These are P's coefficients.
// The relative error of this fit is 1.4e-6.
constexpr std::array kErfcFit = {0.510791427,  0.687174369,   0.558943686, 0.144981526,
                                 -0.171809267, -0.0919425466, 0.0878488616};
// From here erfc rounds to 0.
constexpr double kErfcLimit = 10.2;

Scalar erfc_of_magnitude(Scalar x) {
  const Scalar bounded = lesser(abs(x), kErfcLimit);
  const Scalar t = 1 / multiply_add(bounded, 0.5, 1);
  return coarse::exp(-bounded * bounded) *
         (t * polynomial(t - 0.5, kErfcFit.size(), [](int i) { return kErfcFit[i]; }));
}

}  // namespace

Scalar quotient(Scalar x, Scalar y) {
  const Scalar scale = scale_for_reciprocal(y);
  return x * scale * (1 / (y * scale));
}

Scalar exp(Scalar x) { return native(Op::exp2, x * std::numbers::log2e); }

// Near 0 the usual formulas of these two cancel, so a series takes over.
Scalar tanh(Scalar x) {
  static constexpr std::array kSeries = {1.0, -1.0 / 3, 2.0 / 15, -17.0 / 315};
  const Scalar small = x * polynomial(x * x, kSeries.size(), [](int i) { return kSeries[i]; });
  const Scalar grown = coarse::exp(lesser(abs(x), 20) * 2);
  return select(abs(x) < 0.25, small, copy_sign(1 - 2 / (grown + 1), x));
}

Scalar erf(Scalar x) {
  return select(abs(x) < 0.5, erf_series(x, 5), copy_sign(1 - erfc_of_magnitude(x), x));
}

Scalar erfc(Scalar x) {
  const Scalar tail = erfc_of_magnitude(x);
  return select(x < 0, 2 - tail, tail);
}

}  // namespace sterling::compiler::coarse
