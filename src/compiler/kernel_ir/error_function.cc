// erf and erfc.
#include <array>
#include <numbers>
#include <span>

#include "compiler/kernel_ir/math.h"
#include "compiler/kernel_ir/series.h"

namespace sterling::compiler {
namespace {

// From x = 0.5 on, erfc(x) = exp(-x²) t P(t - 0.5) with t = 2 / (2 + x). These are P's
// coefficients. The relative error of this fit is 3.4e-8.
constexpr std::array kSingleFit = {0.5107913566,  0.6871606503,  0.5589423795,
                                   0.1457710447,  -0.1719599801, -0.1036543715,
                                   0.09599520388, 0.05226123013, -0.05915837172};
// This one interpolates P at the Chebyshev points of t's range. Its relative error is 3.2e-17.
constexpr std::array kDoubleFit = {
    0.5107913526210115,   0.6871606844138105,    0.5589441851121159,    0.14576892602759467,
    -0.1720852951180302,  -0.1036669611011722,   0.09889958616860817,   0.05358694981935305,
    -0.08487342607439663, -0.008799195451274158, 0.07396962961241668,   -0.0349645677996703,
    -0.04444567436950157, 0.06594196395761695,   -0.009107695471337668, -0.0584074556670612,
    0.06555620111021436,  -0.011527073666134596, -0.08482150212291946,  0.14010400183242316,
    0.08876441980878032,  -0.22064299449722496,  -0.16648604762135039};

struct Approximation {
  int series_terms;
  std::span<const double> fit;
  double limit;  // from here erfc rounds to 0
};

Approximation approximation_for(Scalar x) {
  if (x.dtype == DType::f32) return {11, kSingleFit, 10.2};
  return {18, kDoubleFit, 27.3};
}

Scalar erf_near_zero(Scalar x) { return erf_series(x, approximation_for(x).series_terms); }

// For x from 0.5.
Scalar erfc_tail(Scalar x) {
  const Approximation approximation = approximation_for(x);
  const Scalar bounded = lesser(x, approximation.limit);
  const Scalar t = corrected_quotient(like(x, 2), bounded + 2);
  const Scalar fitted = polynomial(t - 0.5, static_cast<int>(approximation.fit.size()),
                                   [&](int i) { return approximation.fit[i]; });
  return exp_of_pair(exact_product(-bounded, bounded)) * (t * fitted);
}

}  // namespace

Scalar erf_series(Scalar x, int terms) {
  return x * polynomial(x * x, terms, [](int i) {
           return 2 * std::numbers::inv_sqrtpi * alternating(i) / (factorial(i) * (2 * i + 1));
         });
}

Scalar erf(Scalar x) {
  return select(abs(x) < 1, erf_near_zero(x), copy_sign(1 - erfc_tail(abs(x)), x));
}

Scalar erfc(Scalar x) {
  const Scalar tail = erfc_tail(abs(x));
  return select(abs(x) < 0.5, 1 - erf_near_zero(x), select(x < 0, 2 - tail, tail));
}

}  // namespace sterling::compiler
