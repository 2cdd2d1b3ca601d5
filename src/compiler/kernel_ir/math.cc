#include "compiler/kernel_ir/math.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "compiler/kernel_ir/series.h"

namespace sterling::compiler {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int mantissa_bits;
  int bias;
  DType integer;
  // ln 2 in two parts. The first is short enough for its multiples to be exact.
  double ln2_high;
  double ln2_low;
  double exp_limit;  // beyond it, exp is 0 or infinite
  int exp_terms;
  int log_terms;
};

const Format& format_of(Scalar x) {
  static constexpr Format kSingle{23,  127, DType::i32, 0x1.62e4p-1, 1.428606820309417e-6,
                                  110, 7,   5};
  static constexpr Format kDouble{52,  1023, DType::i64, 0x1.62e42feep-1, 1.9082149292705877e-10,
                                  760, 12,   11};
  return x.dtype == DType::f32 ? kSingle : kDouble;
}

Scalar round(Scalar x) { return native(Op::round, x); }

Scalar power_of_two(Scalar exponent, Scalar peer) {
  const Format& format = format_of(peer);
  return bitcast((exponent + format.bias) << format.mantissa_bits, peer.dtype);
}

// x * 2^exponent, in two steps so that the exponent may be twice the format's range.
Scalar scaled(Scalar x, Scalar exponent) {
  const Scalar half = exponent >> 1;
  return x * power_of_two(half, x) * power_of_two(exponent - half, x);
}

// x = count * ln 2 + rest, for an x that is first clamped to where exp says anything new.
struct Octaves {
  Scalar count;
  Pair rest;

  explicit Octaves(Scalar x) {
    const Format& format = format_of(x);
    const Scalar clamped = greater(lesser(x, format.exp_limit), -format.exp_limit);
    const Scalar n = round(clamped * std::numbers::log2e);
    count = convert(n, format.integer);
    rest = {multiply_add(n, -format.ln2_high, clamped), n * -format.ln2_low};
  }
};

// exp(r) - 1 - r, for |r| up to ln 2 / 2.
Scalar exp_tail(Scalar r) {
  return r * r * polynomial(r, format_of(r).exp_terms, [](int i) { return 1 / factorial(i + 2); });
}

// A positive, finite x = 2^exponent * (1 + fraction), with 1 + fraction within a factor √2 of 1.
struct Binade {
  Scalar exponent;
  Scalar fraction;

  explicit Binade(Scalar x) {
    const Format& format = format_of(x);
    const Scalar is_tiny = x < std::ldexp(1.0, 1 - format.bias);
    const Scalar pattern = bitcast(select(is_tiny, x * 0x1p54, x), format.integer);
    const Scalar lowest = bitcast(like(x, std::numbers::sqrt2 / 2), format.integer);
    const Scalar octaves = (pattern - lowest) >> format.mantissa_bits;
    exponent = convert(select(is_tiny, octaves - 54, octaves), x.dtype);
    fraction = bitcast(pattern - (octaves << format.mantissa_bits), x.dtype) - 1;
  }
};

// With s = f / (2 + f), log(1 + f) = 2s + s * log_tail(s).
Scalar log_tail(Scalar s) {
  const Scalar z = s * s;
  return z * polynomial(z, format_of(s).log_terms, [](int i) { return 2.0 / (2 * i + 3); });
}

// s * log_tail(s). A power multiplies the logarithm's error by up to 745 in float64, so there even
// the rounding of the first term, 2s³/3, would show.
Pair log_tail_times(Scalar s) {
  if (s.dtype == DType::f32) return {s * log_tail(s), like(s, 0)};
  const Pair two_thirds = {like(s, 2.0 / 3), like(s, 0x1.5555555555555p-55)};
  const Pair z = exact_product(s, s);
  const Pair cube = z * Pair{s, like(s, 0)};
  const Pair first = cube * two_thirds;
  const Scalar series =
      polynomial(z.high, format_of(s).log_terms, [](int i) { return 2.0 / (2 * i + 5); });
  return exact_sum(first.high, multiply_add(cube.high * z.high, series, first.low));
}

Scalar log_or_special(Scalar x, Scalar usual) {
  const Scalar special = select(equal(x, 0), -kInfinity, select(x < 0, kNaN, x));
  return select((x > 0) & (x < kInfinity), usual, special);
}

Pair log_as_pair(Scalar x) {
  const Format& format = format_of(x);
  const auto [exponent, f] = Binade(x);
  const Pair divisor = exact_sum(like(f, 2), f);
  const Scalar s = f / divisor.high;
  const Pair back = exact_product(s, divisor.high);
  const Scalar s_low = ((f - back.high) - back.low - s * divisor.low) / divisor.high;
  const Pair lead = exact_sum(exponent * format.ln2_high, s * 2);
  const Scalar small = multiply_add(s * s, 2, 2) * s_low + exponent * format.ln2_low + lead.low;
  const Pair tail = log_tail_times(s);
  const Pair sum = exact_sum(lead.high, tail.high);
  const Pair result = exact_sum(sum.high, sum.low + (small + tail.low));
  return {log_or_special(x, result.high), result.low};
}

}  // namespace

Scalar copy_sign(Scalar magnitude, Scalar sign) {
  return bitcast(bits(abs(magnitude)) | sign_bit(sign), sign.dtype);
}

// Without AVX-512, a software driver's own float64 rounding loses the sign of a zero, and takes all
// numbers from 2^24 on for whole.
Scalar round_to_even(Scalar x) {
  if (x.dtype != DType::f64) return native(Op::round, x);
  constexpr double kAllWhole = 0x1p52;
  return copy_sign(select(abs(x) < kAllWhole, (abs(x) + kAllWhole) - kAllWhole, x), x);
}

Scalar scale_for_reciprocal(Scalar y) {
  const Scalar size = abs(y);
  return select(size > 0x1p100, 0x1p-32, select(size < 0x1p-100, 0x1p32, like(y, 1)));
}

Scalar corrected_quotient(Scalar x, Scalar y) {
  const Scalar scale = scale_for_reciprocal(y);
  const Scalar top = x * scale;
  const Scalar bottom = y * scale;
  const Scalar rough = top / bottom;
  const Scalar better = multiply_add(multiply_add(-rough, bottom, top), 1 / bottom, rough);
  return select(is_finite(better) & not_equal(rough, 0), better, rough);
}

Scalar corrected_sqrt(Scalar x) {
  const Scalar rough = native(Op::sqrt, x);
  const Scalar slope = native(Op::rsqrt, x) * 0.5;
  const Scalar better = multiply_add(multiply_add(-rough, rough, x), slope, rough);
  return select(is_finite(better), better, select(x < 0, kNaN, rough));
}

Scalar remainder(Scalar x, Scalar y) {
  const Format& format = format_of(x);
  // The magnitude is mantissa * 2^(exponent - bias - mantissa_bits).
  const auto unpack = [&](Scalar number) {
    const Scalar pattern = bits(abs(number));
    const Scalar field = convert(pattern >> format.mantissa_bits, DType::u32);
    const int64_t leading_one = int64_t{1} << format.mantissa_bits;
    const Scalar fraction = pattern & (leading_one - 1);
    return std::pair(convert(select(equal(field, 0), fraction, fraction | leading_one), DType::u64),
                     greater(field, 1));
  };
  const auto [x_mantissa, x_exponent] = unpack(x);
  const auto [y_mantissa, y_exponent] = unpack(y);
  const Scalar divisor = select(equal(y_mantissa, 0), 1, y_mantissa);
  const Variable rest(x_mantissa % divisor);
  const Scalar gap = greater(x_exponent, y_exponent) - y_exponent;
  const Scalar room = like(gap, 63 - format.mantissa_bits);
  x.builder->loop(like(gap, 0), gap, room, [&](Scalar done) {
    rest.set((rest.get() << convert(lesser(gap - done, room), DType::u64)) % divisor);
  });
  const Scalar exponent =
      convert(y_exponent, format.integer) - (format.bias + format.mantissa_bits);
  const Scalar magnitude =
      select(abs(x) < abs(y), x, scaled(convert(rest.get(), x.dtype), exponent));
  return select(is_finite(x) & (abs(y) > 0), copy_sign(magnitude, x), kNaN);
}

Scalar exp_of_pair(const Pair& x) {
  const Octaves octaves(x.high);
  const Scalar low = select(abs(x.high) < format_of(x.high).exp_limit, x.low, 0);
  const Pair r = exact_sum(octaves.rest.high, octaves.rest.low + low);
  const Pair lead = exact_sum(like(r.high, 1), r.high);
  const Scalar rest = lead.low + multiply_add(r.low, lead.high, exp_tail(r.high));
  return scaled(lead.high + rest, octaves.count);
}

Scalar exp(Scalar x) {
  const Octaves octaves(x);
  const Scalar r = octaves.rest.high + octaves.rest.low;
  return scaled(r + exp_tail(r) + 1, octaves.count);
}

Scalar expm1(Scalar x) {
  const Octaves octaves(x);
  const Scalar r = octaves.rest.high + octaves.rest.low;
  const Scalar small = r + exp_tail(r);
  const Scalar power = power_of_two(greater(lesser(octaves.count, 60), -60), x);
  const Scalar result = select(octaves.count > 60, exp(x), multiply_add(power, small, power - 1));
  return select(equal(x, 0), x, result);
}

Scalar log(Scalar x) {
  const Format& format = format_of(x);
  const auto [exponent, f] = Binade(x);
  const Scalar s = f / (f + 2);
  const Scalar small = multiply_add(s, log_tail(s) - f, exponent * format.ln2_low);
  return log_or_special(x, multiply_add(exponent, format.ln2_high, f + small));
}

Scalar log1p(Scalar x) {
  const Scalar rounded = x + 1;
  const Scalar lost = select((rounded > 0) & (rounded < 0x1p60), (x - (rounded - 1)) / rounded, 0);
  return select(equal(rounded, 1), x, log(rounded) + lost);
}

Scalar tanh(Scalar x) {
  const Scalar grown = expm1(lesser(abs(x), 20) * 2);
  return copy_sign(corrected_quotient(grown, grown + 2), x);
}

Scalar pow(Scalar x, Scalar y) {
  const Pair logarithm = log_as_pair(abs(x));
  const Pair product = exact_product(y, logarithm.high);
  const Scalar magnitude = exp_of_pair({product.high, multiply_add(y, logarithm.low, product.low)});
  const Scalar is_whole = equal(round_to_even(y), y);
  const Scalar is_odd = is_whole & not_equal(round_to_even(y * 0.5), y * 0.5);
  Scalar result = select(equal(abs(x), 1) & ~is_nan(y), 1, magnitude);
  result = select(is_odd, copy_sign(result, x), result);
  result = select((x < 0) & is_finite(x) & ~is_whole, kNaN, result);
  result = select(equal(y, 1), x, select(equal(y, 2), x * x, result));
  return select(equal(x, 1) | equal(y, 0), 1, result);
}

}  // namespace sterling::compiler
