// Resizing images, one axis at a time. Sampling positions are worked out here, in the CPU's own
// float32 arithmetic, so that no engine rounds its way to another pixel.
#include <algorithm>
#include <cmath>

#include "ops/lowering.h"

namespace sterling::ops {
namespace {

// One input pixel, and its weight, for each output pixel along an axis.
struct Tap {
  Ints sources;
  std::vector<float> weights;

  void add(int64_t source, float weight) {
    sources.push_back(source);
    weights.push_back(weight);
  }
  Tensor read(Arg x, int axis) const {
    return gather(x, x.builder().constant(Literal::of_ints(DType::i32, sources)), axis);
  }
  Tensor weights_for(Arg x, int axis) const {
    Literal values({x.dtype(), {std::ssize(weights)}});
    for (int64_t i = 0; i < values.size(); ++i) values.set_real(i, weights[i]);
    return along_axis(x.builder().constant(values), axis, x.rank());
  }
};
using Taps = std::vector<Tap>;

struct Grid {
  bool align_corners;
  bool half_pixel_centers;
  int64_t from;
  int64_t to;

  Grid(const Context& context, int64_t input_size, int64_t output_size)
      : align_corners(context.attr<bool>("align_corners")),
        half_pixel_centers(context.attr<bool>("half_pixel_centers")),
        from(input_size),
        to(output_size) {
    require(!align_corners || !half_pixel_centers,
            "align_corners and half_pixel_centers cannot both be true");
    require(from > 0 && to > 0, "cannot resize {} pixels to {}", from, to);
    if (std::max(from, to) >= 1 << 24) throw Unsupported("float32 cannot count the pixels");
  }

  float position(int64_t output) const {
    const int64_t ends = align_corners && to > 1 ? 1 : 0;
    const float scale = static_cast<float>(from - ends) / static_cast<float>(to - ends);
    return (static_cast<float>(output) + (half_pixel_centers ? 0.5F : 0)) * scale;
  }
  float centre(int64_t output) const { return position(output) - (half_pixel_centers ? 0.5F : 0); }
  int64_t inside(float pixel) const {
    return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, from - 1);
  }
};

Taps nearest_taps(const Grid& grid) {
  Taps taps(1);
  for (int64_t i = 0; i < grid.to; ++i) {
    const float at = grid.position(i);
    taps[0].add(grid.inside(grid.align_corners ? std::round(at) : std::floor(at)), 1);
  }
  return taps;
}

Taps linear_taps(const Grid& grid) {
  Taps taps(2);
  for (int64_t i = 0; i < grid.to; ++i) {
    const float at = grid.centre(i);
    const float fraction = at - std::floor(at);
    taps[0].add(grid.inside(std::floor(at)), 1 - fraction);
    taps[1].add(grid.inside(std::ceil(at)), fraction);
  }
  return taps;
}

// Keys's cubic, at fractions rounded to the 1024 steps of the CPU's table. With half-pixel centres
// the taps outside the image drop out; without, they repeat the edge.
Taps cubic_taps(const Grid& grid) {
  const double a = grid.half_pixel_centers ? -0.5 : -0.75;
  Taps taps(4);
  for (int64_t i = 0; i < grid.to; ++i) {
    const float at = grid.centre(i);
    const float fraction = std::nearbyint((at - std::floor(at)) * 1024) / 1024;
    double total = 0;
    for (int k = 0; k < 4; ++k) {
      const auto offset = static_cast<float>(k - 1);
      const float pixel = std::floor(at) + offset;
      const double d = std::abs(offset - fraction);
      double weight =
          d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
      if (grid.half_pixel_centers && static_cast<float>(grid.inside(pixel)) != pixel) weight = 0;
      taps[k].add(grid.inside(pixel), static_cast<float>(weight));
      total += weight;
    }
    for (Tap& tap : taps) tap.weights.back() /= static_cast<float>(total);
  }
  return taps;
}

// The transpose of sampling, as a gather and not a scatter: each input pixel lists the outputs
// that read it, and short lists are filled up with an added row of zeros.
Tensor unsample(Arg dy, int axis, const Grid& grid, const Taps& taps) {
  Taps readers(grid.from);
  size_t longest = 0;
  for (const Tap& tap : taps) {
    for (int64_t i = 0; i < grid.to; ++i) {
      Tap& list = readers[tap.sources[i]];
      list.add(i, tap.weights[i]);
      longest = std::max(longest, list.sources.size());
    }
  }
  Tap all;
  for (Tap& list : readers) {
    while (list.sources.size() < longest) list.add(grid.to, 0);
    for (size_t i = 0; i < longest; ++i) all.add(list.sources[i], list.weights[i]);
  }
  const Ints none = Ints::filled(dy.rank(), 0);
  const Tensor padded = pad(dy, none, none.with(axis, 1), scalar_like(dy, 0));
  const Tensor terms = all.read(padded, axis) * all.weights_for(dy, axis);
  const Shape lists =
      dy.shape().with(axis, grid.from).inserting(axis + 1, static_cast<int64_t>(longest));
  return sum(reshape(terms, lists), {axis + 1});
}

Tensor resize_gradient(const Context& context, Tensor dy, const Shape& size,
                       Taps (*taps_of)(const Grid&)) {
  for (int axis : {1, 2}) {
    const Grid grid(context, size[axis - 1], dy.dim(axis));
    dy = unsample(dy, axis, grid, taps_of(grid));
  }
  return dy;
}

Shape size_input(const Context& context) {
  require_shape(context.input(1), {2}, "size");
  return context.host_value(1).ints();
}

const Tensor& images_input(const Context& context) {
  const Tensor& images = input_of_rank(context, 0, 4, "images");
  require(images.dim(3) > 0, "images must have a channel, got shape {}", images.shape());
  return images;
}

Tensor resize_nearest(Context& context) {
  Tensor x = images_input(context);
  const Shape size = size_input(context);
  for (int axis : {2, 1}) {
    x = nearest_taps(Grid(context, x.dim(axis), size[axis - 1]))[0].read(x, axis);
  }
  return x;
}

Tensor resize_bilinear(Context& context) {
  Tensor x = cast(images_input(context), DType::f32);
  const Shape size = size_input(context);
  const bool same_size = size == x.shape().between(1, 3);
  for (int axis : {2, 1}) {
    const Taps taps = linear_taps(Grid(context, x.dim(axis), size[axis - 1]));
    if (same_size) continue;
    const Tensor low = taps[0].read(x, axis);
    x = low + (taps[1].read(x, axis) - low) * taps[1].weights_for(x, axis);
  }
  return x;
}

Tensor resize_bicubic(Context& context) {
  Tensor x = cast(images_input(context), DType::f32);
  const Shape size = size_input(context);
  for (int axis : {1, 2}) {
    Tensor total = scalar_like(x, 0);
    for (const Tap& tap : cubic_taps(Grid(context, x.dim(axis), size[axis - 1]))) {
      total = total + tap.read(x, axis) * tap.weights_for(x, axis);
    }
    x = total;
  }
  return x;
}

Tensor resize_nearest_grad(Context& context) {
  const Tensor& dy = input_of_rank(context, 0, 4, "grads");
  return cast(resize_gradient(context, widened(dy), size_input(context), nearest_taps), dy.dtype());
}

template <Taps (*kTaps)(const Grid&)>
Tensor interpolation_grad(Context& context) {
  const Tensor& dy = input_of_rank(context, 0, 4, "grads");
  const Tensor& original = input_of_rank(context, 1, 4, "original_image");
  require_shape(dy, {original.dim(0), dy.dim(1), dy.dim(2), original.dim(3)}, "grads");
  return cast(resize_gradient(context, dy, original.shape().between(1, 3), kTaps),
              original.dtype());
}

const Registration kOps = {
    {"ResizeBicubic", resize_bicubic, {"size"}},
    {"ResizeBicubicGrad", interpolation_grad<cubic_taps>},
    {"ResizeBilinear", resize_bilinear, {"size"}},
    {"ResizeBilinearGrad", interpolation_grad<linear_taps>},
    {"ResizeNearestNeighbor", resize_nearest, {"size"}},
    {"ResizeNearestNeighborGrad", resize_nearest_grad, {"size"}},
};

}  // namespace
}  // namespace sterling::ops
