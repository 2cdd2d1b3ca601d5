// Conversions between RGB and HSV, with every component in [0, 1].
#include <array>

#include "ops/lowering.h"

namespace sterling::ops {
namespace {

std::array<Tensor, 3> components(Arg pixels) {
  require(pixels.rank() > 0, "the input must not be a scalar");
  if (pixels.dim(-1) != 3) {
    fail(ErrorCode::failed_precondition, "the input must have 3 channels, got shape {}",
         pixels.shape());
  }
  const int last = pixels.rank() - 1;
  return {take(pixels, last, 0), take(pixels, last, 1), take(pixels, last, 2)};
}

Tensor rgb_to_hsv(Arg pixels) {
  const auto [red, green, blue] = components(pixels);
  const Tensor value = maximum(maximum(red, green), blue);
  const Tensor chroma = value - minimum(minimum(red, green), blue);
  const Tensor sector =
      select(equal(red, value), (green - blue) / chroma,
             select(equal(green, value), (blue - red) / chroma + 2, (red - green) / chroma + 4));
  const Tensor hue = select(chroma > 0, sector / 6, 0);
  return interleave({select(hue < 0, hue + 1, hue), select(value > 0, chroma / value, 0), value});
}

Tensor hsv_to_rgb(Arg pixels) {
  const auto [hue, saturation, value] = components(pixels);
  const Tensor sector = hue * 6;
  const Tensor pure = interleave({abs(sector - 3) - 1, 2 - abs(sector - 2), 2 - abs(sector - 4)});
  const Shape column = hue.shape() + Ints{1};
  const Tensor share = reshape(saturation, column);
  return (1 - share + share * clamp(pure, 0, 1)) * reshape(value, column);
}

const Registration kOps = {
    real_function("HSVToRGB", hsv_to_rgb),
    real_function("RGBToHSV", rgb_to_hsv),
};

}  // namespace
}  // namespace sterling::ops
