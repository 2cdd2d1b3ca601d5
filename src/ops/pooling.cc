// Maximum and average pooling in two and three dimensions, their gradients, and image patches.
#include <cmath>

#include "ops/image_layout.h"

namespace sterling::ops {
namespace {

// A validated pooling, with its shapes as the IR wants them.
struct Pooling {
  ImageLayout layout;
  Shape image;
  Window window;

  Pooling(const Context& context, int rank, const Shape& given_image) : layout(context) {
    require(given_image.rank() == rank, "the input must have rank {}, got shape {}", rank,
            given_image);
    image = layout.to_channels_last(given_image);
    window.size = spatial_part(context, rank, "ksize", -2);
    window.stride = spatial_part(context, rank, "strides", -1);
    window.dilation = Ints::filled(rank - 2, 1);
    window = with_padding(context, window, image);
    for (int d = 0; d < window.rank(); ++d) {
      require(window.pad_low[d] < window.size[d] && window.pad_high[d] < window.size[d],
              "paddings {} and {} must be smaller than the window {}", window.pad_low,
              window.pad_high, window.size);
    }
  }

  Shape pooled() const { return windowed_shape(image, window, image.back()); }

  Tensor pooled_input(const Context& context, int index, std::string_view what) const {
    const Tensor y = layout.to_channels_last(input_of_rank(context, index, image.rank(), what));
    require(y.shape() == pooled(), "{} must have shape {}, got {} (both with channels last)", what,
            pooled(), y.shape());
    return y;
  }

  // Divides by the number of real elements under each window.
  Tensor averaged(Arg y) const {
    Tensor count = full(y.builder(), Literal::of_integer(DType::i32, 1), {});
    for (int d = 0; d < window.rank(); ++d) {
      const Tensor start = positions(y, d + 1) * window.stride[d] - window.pad_low[d];
      count = count * (minimum(image[d + 1] - start, window.size[d]) + minimum(start, 0));
    }
    return y / cast(count, y.dtype());
  }

 private:
  // The V2 ops take as their last two inputs what the others have as attributes.
  static Ints spatial_part(const Context& context, int rank, std::string_view name, int input) {
    const Ints given =
        context.has_attr(name) ? context.attr<Ints>(name) : host_vector(context, input, name);
    const Ints values = per_dimension(context, given, rank, name);
    if (values.front() != 1) {
      fail(ErrorCode::unimplemented, "{} must be 1 for the batch, got {}", name, given);
    }
    require(values.back() > 0, "{} must be positive, got {}", name, given);
    if (values.back() != 1) throw Unsupported("pooling over channels has no lowering");
    return spatial(values);
  }
};

// The elements under each window, as [batch, windows..., taps, channels].
Tensor patches(Arg image, const Window& window, double padding) {
  const int rank = window.rank();
  const Shape windows = spatial(windowed_shape(image.shape(), window, 1));
  Tensor x = pad(image, Ints{0} + window.pad_low + Ints{0}, Ints{0} + window.pad_high + Ints{0},
                 scalar_like(image, padding));
  if (x.size() > INT32_MAX) throw Unsupported("the image is too large");
  Ints window_axes;
  Ints tap_axes;
  for (int d = 0; d < rank; ++d) {
    const Tensor starts = iota(x.builder(), DType::i32, windows[d], 0, 2) * window.stride[d];
    const Tensor offsets = iota(x.builder(), DType::i32, window.size[d]) * window.dilation[d];
    x = gather(x, starts + offsets, 2 * d + 1);
    window_axes.push_back(2 * d + 1);
    tap_axes.push_back(2 * d + 2);
  }
  return reshape(transpose(x, Ints{0} + window_axes + tap_axes + Ints{2 * rank + 1}),
                 Ints{image.dim(0)} + windows + Ints{window.size.product(), image.dim(-1)});
}

Tensor extract_patches(Context& context) {
  const Tensor& x = input_of_rank(context, 0, 4, "images");
  const auto steps = [&](std::string_view name) {
    const Ints values = per_dimension(context, context.attr<Ints>(name), 4, name);
    if (values.front() != 1 || values.back() != 1) {
      fail(ErrorCode::unimplemented, "{} must be 1 for the batch and the channels, got {}", name,
           values);
    }
    return spatial(values);
  };
  const Window window =
      with_padding(context, {steps("ksizes"), steps("strides"), steps("rates")}, x.shape());
  return reshape(patches(x, window, 0),
                 windowed_shape(x.shape(), window, window.size.product() * x.dim(3)));
}

template <int kRank>
Tensor maximum_pool(Context& context) {
  const Tensor& x = context.input(0);
  const Pooling plan(context, kRank, x.shape());
  return plan.layout.from_channels_last(max_pool(plan.layout.to_channels_last(x), plan.window));
}

template <int kRank>
Tensor maximum_pool_grad(Context& context) {
  const Tensor& x = context.input(0);
  const Pooling plan(context, kRank, x.shape());
  plan.pooled_input(context, 1, "orig_output");
  const Tensor dy = plan.pooled_input(context, 2, "grad");
  if (x.dtype() != dy.dtype()) throw Unsupported("the input and the gradient differ in type");
  return plan.layout.from_channels_last(
      max_pool_grad(plan.layout.to_channels_last(x), dy, plan.window));
}

// Picks from the third input the element that won each window. Gradient penalties need it.
template <int kRank>
Tensor maximum_pool_grad_grad(Context& context) {
  const Tensor& x = context.input(0);
  floats_only(x);
  const Pooling plan(context, kRank, x.shape());
  const Tensor maxima = plan.pooled_input(context, 1, "orig_output");
  require_shape(context.input(2), x.shape(), "grad");
  const auto under_windows = [&](Arg image) {
    return patches(plan.layout.to_channels_last(image), plan.window, NAN);
  };
  const int taps = kRank - 1;
  const Tensor wins = equal(under_windows(x), reshape(maxima, maxima.shape().inserting(taps, 1)));
  const Tensor tap = positions(wins, taps);
  const Tensor winner = reduce(Combiner::min, select(wins, tap, INT32_MAX), {taps}, true);
  return plan.layout.from_channels_last(
      sum(select(equal(tap, winner), under_windows(context.input(2)), 0), {taps}));
}

template <int kRank>
Tensor average_pool(Context& context) {
  const Tensor& x = context.input(0);
  const Pooling plan(context, kRank, x.shape());
  const Tensor totals = sum_pool(widened(plan.layout.to_channels_last(x)), plan.window);
  return plan.layout.from_channels_last(cast(plan.averaged(totals), x.dtype()));
}

template <int kRank>
Tensor average_pool_grad(Context& context) {
  const Pooling plan(context, kRank, host_shape(context, 0, "orig_input_shape"));
  const Tensor dy = plan.pooled_input(context, 1, "grad");
  const Tensor dx = sum_pool_grad(plan.image, plan.averaged(widened(dy)), plan.window);
  return plan.layout.from_channels_last(cast(dx, dy.dtype()));
}

const Registration kOps = {
    {"AvgPool", average_pool<4>},
    {"AvgPool3D", average_pool<5>},
    {"AvgPool3DGrad", average_pool_grad<5>, {"orig_input_shape"}},
    {"AvgPoolGrad", average_pool_grad<4>, {"orig_input_shape"}},
    {"ExtractImagePatches", extract_patches},
    {"MaxPool", maximum_pool<4>},
    {"MaxPool3D", maximum_pool<5>},
    {"MaxPool3DGrad", maximum_pool_grad<5>},
    {"MaxPool3DGradGrad", maximum_pool_grad_grad<5>},
    {"MaxPoolGrad", maximum_pool_grad<4>},
    {"MaxPoolGradGrad", maximum_pool_grad_grad<4>},
    {"MaxPoolGradV2", maximum_pool_grad<4>, {"ksize", "strides"}},
    {"MaxPoolV2", maximum_pool<4>, {"ksize", "strides"}},
};

}  // namespace
}  // namespace sterling::ops
