#include "compiler/kernels/depthwise.h"

#include <numeric>
#include <utility>

#include "compiler/kernels/reduce.h"

namespace sterling::compiler {
namespace {

// A kernel has code for every tap of every pixel in a block.
constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostStride = 2;
// Smaller convolutions use the general reduction, which serves all their shapes.
constexpr int64_t kLeastProductsPerCore = 1 << 14;
// Neighbouring threads take this many channels, and the next ones other rows of the same channels,
// so that the rows which they share are in the core's cache.
constexpr int64_t kChannelsSideBySide = 32;

// The place of four channels in a tensor of rank 4: an image's or a filter's.
struct Place {
  Scalar first;
  Scalar row;
  Scalar column;
  Scalar channel;
};

// Reads or writes a tensor of images. Outside them it reads zeros, and writes nothing.
class Images {
 public:
  Images(Kernel& kernel, const Shape& shape, bool has_edges)
      : expression_(kernel, {shape[0], shape[3], shape[1], shape[2]}, kChannel, kLanes) {
    const Coordinates at = {Affine::count(0, shape[0]), Affine::count(kY, shape[1]),
                            Affine::count(kX, shape[2]), Affine::count(kChannel, shape[3])};
    index_ = dot(at, row_major_strides(shape));
    if (has_edges) guard_ = expression_.inside(kX, expression_.inside(kY));
  }

  void read_from(const Source& source, const Literal& zero) {
    value_ = read_or(expression_, source, {index_}, guard_, zero);
  }
  void write_to(const Sink& sink) { sink(expression_, {expression_.parameter()}, index_, guard_); }

  Scalars read(const Place& at) { return Instance(expression_, counts(at)).lanes(value_); }
  void start_write(StartedInstances& started, const Place& at, const Scalars& values) {
    started.add(expression_, counts(at), std::nullopt, {values});
  }

 private:
  // The column is the last group, so the pixels of a row share the rest of their index.
  static constexpr int kChannel = 1;
  static constexpr int kY = 2;
  static constexpr int kX = 3;

  static Scalars counts(const Place& at) { return {at.first, at.channel, at.row, at.column}; }

  FusedExpression expression_;
  Affine index_;
  Ref guard_;
  Ref value_;
};

// How blocks of results lie along one axis, and which source pixel each of their taps meets.
struct Axis {
  const ir::Window& window;
  int d;
  bool is_gradient;  // then the results are the window's inputs
  int64_t extent;
  int64_t block;

  int64_t taps() const { return window.size[d]; }
  int64_t stride() const { return window.stride[d]; }
  int64_t padding() const { return window.pad_low[d]; }
  // A gradient's blocks start where windows do, so that every block meets its taps alike.
  int64_t first_result() const { return is_gradient ? -(padding() % stride()) : 0; }
  int64_t first_source() const { return is_gradient ? padding() / stride() : -padding(); }
  int64_t source_step() const { return is_gradient ? block / stride() : block * stride(); }
  int64_t blocks() const { return ceil_div(extent - first_result(), block); }

  // For each source pixel, counted from the block's first: the results and taps that meet it.
  std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> meetings() const {
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> found;
    for (int64_t result = 0; result < block; ++result) {
      for (int64_t tap = 0; tap < taps(); ++tap) {
        if (!is_gradient) found[result * stride() + tap].emplace_back(result, tap);
        if (is_gradient && (result - tap) % stride() == 0)
          found[(result - tap) / stride()].emplace_back(result, tap);
      }
    }
    return found;
  }
};

int64_t quads_side_by_side(int64_t channels) {
  const int64_t shared = std::gcd(channels, kChannelsSideBySide);
  return (shared < kChannelsSideBySide / 2 ? channels : shared) / kLanes;
}

// Sums of products, each for four channels.
class Sums {
 public:
  Sums(Kernel& kernel, int64_t count) {
    while (std::ssize(lanes_) < count * kLanes)
      lanes_.emplace_back(kernel.constant_bits(DType::f32, 0));
  }

  void add(int64_t number, const Scalars& a, const Scalars& b) const {
    for (int lane = 0; lane < kLanes; ++lane) {
      const Variable& sum = lanes_[number * kLanes + lane];
      sum.set(multiply_add(a[lane], b[lane], sum.get()));
    }
  }

  Scalars get(int64_t number) const {
    Scalars sums;
    for (int lane = 0; lane < kLanes; ++lane) sums.push_back(lanes_[number * kLanes + lane].get());
    return sums;
  }

 private:
  std::vector<Variable> lanes_;
};

Shape as_image(const ir::Window& window) {
  return {1, window.size[0], window.size[1], window.groups};
}

// The convolution, or the gradient of its input.
void plan_stencil(const Anchor& anchor) {
  const auto& window = anchor.node.as<ir::Window>();
  const Shape& shape = anchor.shape();
  const bool is_gradient = anchor.node.prim == ir::Prim::conv_input_grad;
  const auto block = [&](int d, int64_t wanted) {
    return is_gradient ? round_up(wanted, window.stride[d]) : wanted;
  };
  // Larger blocks load less, but take so many registers that too few threads run. A loop over the
  // rows of a tall window leaves room for a wider one.
  constexpr int64_t kWidestBlock = 7;
  const bool is_square = window.size[0] > 1 && window.size[0] <= 5;
  const bool loops_over_rows = window.size[0] > 5 && block(0, 1) == 1;
  const int64_t even_width = ceil_div(shape[2], ceil_div(shape[2], kWidestBlock));
  const Axis down{window, 0, is_gradient, shape[1], block(0, is_square ? 2 : 1)};
  const Axis across{window, 1, is_gradient, shape[2],
                    block(1, loops_over_rows ? even_width
                             : is_square     ? 2
                                             : 4)};
  const int64_t quads = window.groups / kLanes;
  const int64_t side_by_side = quads_side_by_side(window.groups);
  const int64_t threads = shape[0] * down.blocks() * across.blocks() * quads;

  const auto emit = [&](Kernel& kernel, Scalar thread) {
    Images source(kernel, anchor.shape(0), /*has_edges=*/true);
    Images filter(kernel, as_image(window), /*has_edges=*/false);
    Images result(kernel, shape, /*has_edges=*/true);
    source.read_from(anchor.source(0), anchor.zero());
    filter.read_from(anchor.source(1), anchor.zero());
    result.write_to(anchor.sink);

    DigitReader digits(kernel, thread);
    const Scalar quad = digits.next(side_by_side);
    const Scalar y = digits.next(down.blocks());
    const Scalar x = digits.next(across.blocks());
    const Scalar channel =
        (digits.next(quads / side_by_side) * kernel.uniform(side_by_side) + quad) * kLanes;
    const Scalar top = y * down.source_step() + kernel.uniform(down.first_source());
    const Scalar left = x * across.source_step() + kernel.uniform(across.first_source());

    const Sums sums(kernel, down.block * across.block);
    // Adds one row of the source to one row of the block.
    const auto add_row = [&](Scalar row, int64_t i, Scalar tap_row) {
      for (const auto& [column, meetings] : across.meetings()) {
        const Scalars pixel = source.read({digits.rest(), row, left + column, channel});
        for (const auto& [j, tap] : meetings) {
          sums.add(i * across.block + j, pixel,
                   filter.read({kernel.u32(0), tap_row, kernel.u32(tap), channel}));
        }
      }
    };
    if (loops_over_rows) {
      kernel.loop(kernel.u32(0), kernel.uniform(down.taps()), kernel.u32(1), [&](Scalar tap_row) {
        add_row(is_gradient ? top - tap_row : top + tap_row, 0, tap_row);
      });
    } else {
      for (const auto& [row, meetings] : down.meetings()) {
        for (const auto& [i, tap_row] : meetings) add_row(top + row, i, kernel.u32(tap_row));
      }
    }

    const Scalar first_row = y * down.block + kernel.uniform(down.first_result());
    const Scalar first_column = x * across.block + kernel.uniform(across.first_result());
    for (int64_t i = 0; i < down.block; ++i) {
      StartedInstances started;
      for (int64_t j = 0; j < across.block; ++j) {
        result.start_write(started, {digits.rest(), first_row + i, first_column + j, channel},
                           sums.get(i * across.block + j));
      }
      started.run_stores();
    }
  };
  anchor.planner.launch_each(
      {.name = formatted("depthwise {} {} by {}", anchor.name(), shape, window.size),
       .is_batchable = false},
      threads, emit);
}

// The best width of a block that a row of `extent` pixels is a whole number of.
int64_t block_dividing(int64_t extent) {
  for (int64_t block : {4, 5, 6, 7, 3, 2}) {
    if (extent % block == 0) return block;
  }
  return 1;
}

// A thread sums one row of taps over a share of the blocks. A second pass adds the shares.
void plan_filter_gradient(const Anchor& anchor) {
  constexpr int64_t kThreadsPerCore = 1024;
  constexpr int64_t kFewestBlocksEach = 4;
  constexpr int64_t kMostBlocksEach = 1024;
  const auto& window = anchor.node.as<ir::Window>();
  const Shape& dy = anchor.shape(1);
  const Axis across{window, 1, /*is_gradient=*/false, dy[2], block_dividing(dy[2])};
  const int64_t quads = window.groups / kLanes;
  const int64_t side_by_side = quads_side_by_side(window.groups);
  const int64_t blocks = dy[0] * dy[1] * across.blocks();
  const int64_t threads_each = quads * window.size[0];
  const int64_t filling = anchor.planner.device().cores * kThreadsPerCore / threads_each;
  const int64_t shares =
      std::max(std::min(filling, blocks / kFewestBlocksEach), ceil_div(blocks, kMostBlocksEach));
  const int64_t outputs = anchor.shape().product();
  const Array partials = anchor.planner.temporary(register_type(anchor.dtype()), shares * outputs);

  const auto emit = [&](Kernel& kernel, Scalar thread) {
    Images inputs(kernel, anchor.shape(0), /*has_edges=*/true);
    Images gradients(kernel, dy, /*has_edges=*/false);
    Images result(kernel, as_image(window).with(0, shares), /*has_edges=*/false);
    inputs.read_from(anchor.source(0), anchor.zero());
    gradients.read_from(anchor.source(1), anchor.zero());
    result.write_to(sink_of({partials}));

    DigitReader digits(kernel, thread);
    const Scalar quad = digits.next(side_by_side);
    const Scalar tap_row = digits.next(window.size[0]);
    const Scalar share = digits.next(shares);
    const Scalar channel = (digits.rest() * kernel.uniform(side_by_side) + quad) * kLanes;

    const Sums sums(kernel, across.taps());
    kernel.loop(share, kernel.uniform(blocks), kernel.uniform(shares), [&](Scalar block) {
      DigitReader at(kernel, block);
      const Scalar y = at.next(dy[1]);
      const Scalar x = at.next(across.blocks());
      const Scalar row = y * window.stride[0] + tap_row + kernel.uniform(-window.pad_low[0]);
      const Scalar left = x * across.source_step() + kernel.uniform(across.first_source());
      for (const auto& [column, meetings] : across.meetings()) {
        const Scalars pixel = inputs.read({at.rest(), row, left + column, channel});
        for (const auto& [j, tap] : meetings) {
          sums.add(tap, pixel, gradients.read({at.rest(), y, x * across.block + j, channel}));
        }
      }
    });
    StartedInstances started;
    for (int64_t tap = 0; tap < across.taps(); ++tap)
      result.start_write(started, {share, tap_row, kernel.u32(tap), channel}, sums.get(tap));
    started.run_stores();
  };
  const std::string name = formatted("depthwise {} {} by {}", anchor.name(), dy, window.size);
  const int64_t threads = threads_each * shares;
  anchor.planner.launch_each(
      {.name = name,
       .is_batchable = false,
       .operations = 4.0 * static_cast<double>(dy.product() * window.size.product())},
      threads, emit);
  plan_merge(anchor.planner,
             {.name = name,
              .outputs = outputs,
              .totals = {{ir::Combiner::sum, anchor.dtype()}},
              .result = {Affine::count(ParallelReduction::kOutput, outputs)},
              .sink = anchor.sink},
             {partials}, shares, /*is_general=*/false);
}

}  // namespace

bool try_plan_depthwise(const Anchor& anchor, const Shape& x, const Shape& y) {
  const auto& window = anchor.node.as<ir::Window>();
  const Capabilities& device = anchor.planner.device();
  if (window.rank() != 2 || x.back() != window.groups || y.back() != window.groups ||
      window.groups % kLanes != 0 || register_type(anchor.dtype()) != DType::f32 ||
      window.size.product() > kMostTaps || !device.uses_depthwise_blocks ||
      y.product() * window.size.product() < kLeastProductsPerCore * device.cores) {
    return false;
  }
  for (int d = 0; d < window.rank(); ++d) {
    if (window.stride[d] > kMostStride || window.dilation[d] > 1 || window.pad_low[d] < 0)
      return false;
  }
  anchor.node.prim == ir::Prim::conv_filter_grad ? plan_filter_gradient(anchor)
                                                 : plan_stencil(anchor);
  return true;
}

}  // namespace sterling::compiler
