#include "compiler/kernels/winograd.h"

#include "compiler/kernels/contraction.h"

namespace sterling::compiler {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int64_t kSide = 4;
constexpr int64_t kProducts = kSide * kSide;

// Along each axis, outputs = kOutputs * (kInputs * inputs  x  kTaps * taps).
const Matrix kInputs = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}};
const Matrix kTaps = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
const Matrix kOutputs = {{1, 1, 1, 0}, {0, 1, -1, -1}};

Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix[0].size());
  for (const std::vector<double>& row : matrix) {
    for (size_t i = 0; i < row.size(); ++i) result[i].push_back(row[i]);
  }
  return result;
}

// A factor of zero leaves its term out, and so any NaN in it.
Ref weighted_sum(FusedExpression& expression, const std::vector<double>& factors,
                 const Refs& terms) {
  return expression.map(terms, [factors](const Scalars& x) {
    std::optional<Scalar> sum;
    for (size_t i = 0; i < x.size(); ++i) {
      if (factors[i] == 0) continue;
      const Scalar term = std::abs(factors[i]) == 1 ? x[i] : x[i] * std::abs(factors[i]);
      const Scalar signed_term = factors[i] < 0 ? -term : term;
      sum = sum ? *sum + signed_term : signed_term;
    }
    return *sum;
  });
}

// Many small squares. Group 0 counts them, and `at` finds an element of one.
struct Squares {
  int64_t count;
  std::function<Access(int64_t row, int64_t column)> at;
};

// Each square's elements far apart, so that the same element of all squares is one matrix.
Squares as_matrices(int64_t count) {
  return {count, [count](int64_t row, int64_t column) {
            return Access{Affine::count(0, count) + (row * kSide + column) * count};
          }};
}

class Winograd {
 public:
  // Tiles of 2x2 cover the image that results, or dy for the filter's gradient.
  Winograd(const Anchor& anchor, const Shape& x, const Shape& y)
      : anchor_(anchor),
        planner_(anchor.planner),
        window_(anchor.node.as<ir::Window>()),
        x_(x),
        y_(y),
        covered_(anchor.node.prim == ir::Prim::conv_input_grad ? x : y),
        tiles_{x[0], ceil_div<int64_t>(covered_[1], 2), ceil_div<int64_t>(covered_[2], 2)} {}

  bool pays() const {
    constexpr double kElementsOfLaunchPerCore = 12'000;
    constexpr double kShareOfMemory = 32;
    const Capabilities& device = planner_.device();
    const auto tiles = static_cast<double>(tiles_.product());
    const auto pairs = static_cast<double>(x_[3] * y_[3]);
    const double between = kProducts * (tiles * static_cast<double>(x_[3] + y_[3]) + pairs);
    const double moved = 2.25 * between + 3 * kElementsOfLaunchPerCore * device.cores;
    const double saved =
        (9 * static_cast<double>(y_.first(3).product()) - kProducts * tiles) * pairs;
    return saved > moved * device.products_per_element && between < INT32_MAX &&
           between * sizeof(float) * kShareOfMemory < static_cast<double>(device.memory_bytes);
  }

  void forward() {
    const Array inputs = spread(kInputs, anchor_.source(0), patches(x_, window_.pad_low));
    const Array taps = spread(kTaps, anchor_.source(1), filter(false));
    const Array sums = multiply({tiles_.product(), y_[3], x_[3]}, inputs, false, taps, false);
    gather(kOutputs, sums, patches(y_, {0, 0}));
  }

  void input_gradient() {
    const Ints padding = {2 - window_.pad_low[0], 2 - window_.pad_low[1]};
    const Array inputs = spread(kInputs, anchor_.source(0), patches(y_, padding));
    const Array taps = spread(kTaps, anchor_.source(1), filter(true));
    const Array sums = multiply({tiles_.product(), x_[3], y_[3]}, inputs, false, taps, true);
    gather(kOutputs, sums, patches(x_, {0, 0}));
  }

  void filter_gradient() {
    const Array inputs = spread(kInputs, anchor_.source(0), patches(x_, window_.pad_low));
    const Array outputs = spread(transposed(kOutputs), anchor_.source(1), patches(y_, {0, 0}));
    const Array sums = multiply({x_[3], y_[3], tiles_.product()}, inputs, true, outputs, false);
    gather(transposed(kTaps), sums, filter(false));
  }

 private:
  // For each tile and channel, the part of an image that starts `before` the tile.
  Squares patches(const Shape& image, const Ints& before) const {
    const Shape all = tiles_ + Ints{image[3]};
    return {all.product(), [=, at = digits(0, all)](int64_t row, int64_t column) {
              return element_at(
                  {at[0], at[1] * 2 + (row - before[0]), at[2] * 2 + (column - before[1]), at[3]},
                  image);
            }};
  }

  Squares filter(bool is_flipped) const {
    const int64_t pairs = x_[3] * y_[3];
    return {pairs, [=](int64_t row, int64_t column) {
              const int64_t tap = row * 3 + column;
              return Access{Affine::count(0, pairs) + (is_flipped ? 8 - tap : tap) * pairs};
            }};
  }

  Array spread(const Matrix& matrix, const Source& source, const Squares& from) {
    const Array matrices = planner_.temporary(DType::f32, kProducts * from.count);
    transform(matrix, source, from, sink_of({matrices}), as_matrices(from.count));
    return matrices;
  }

  void gather(const Matrix& matrix, const Array& matrices, const Squares& to) {
    transform(matrix, source_of(matrices), as_matrices(to.count), anchor_.sink, to);
  }

  // matrix * square * transposed(matrix), for each square.
  void transform(const Matrix& matrix, const Source& source, const Squares& from, const Sink& sink,
                 const Squares& to) {
    const auto given = std::ssize(matrix[0]);
    const int width = lanes_for(from.count);
    const std::string name =
        formatted("{} {} (Winograd's transform)", anchor_.name(), anchor_.shape());
    planner_.launch_each({name}, from.count / width, [&](Kernel& kernel, Scalar thread) {
      FusedExpression expression(kernel, {from.count}, 0, width);
      std::vector<Refs> halfway(matrix.size());
      for (int64_t column = 0; column < given; ++column) {
        Refs elements;
        for (int64_t row = 0; row < given; ++row) {
          elements.push_back(read_or(expression, source, from.at(row, column), {}, anchor_.zero()));
        }
        for (size_t row = 0; row < matrix.size(); ++row) {
          halfway[row].push_back(weighted_sum(expression, matrix[row], elements));
        }
      }
      for (int64_t row = 0; row < std::ssize(matrix); ++row) {
        for (int64_t column = 0; column < std::ssize(matrix); ++column) {
          const Access access = to.at(row, column);
          sink(expression, {weighted_sum(expression, matrix[column], halfway[row])}, access.index,
               expression.inside(access, {}));
        }
      }
      Instance(expression, {thread * width}).run_stores();
    });
  }

  Array multiply(const Ints& rows_columns_depth, const Array& left, bool transposes_left,
                 const Array& right, bool transposes_right) {
    const Ints sizes = Ints{kProducts} + rows_columns_depth;
    const auto at = [&](int outer, int inner, bool transposes) {
      return Access{transposes ? matrix_index(sizes, inner, outer)
                               : matrix_index(sizes, outer, inner)};
    };
    const Array sums = planner_.temporary(DType::f32, sizes.first(kDepth).product());
    plan_contraction(planner_, {anchor_.name() + " (Winograd)",
                                DType::f32,
                                sizes,
                                {source_of(left), at(kRow, kDepth, transposes_left)},
                                {source_of(right), at(kDepth, kColumn, transposes_right)},
                                at(kRow, kColumn, false),
                                sink_of({sums})});
    return sums;
  }

  const Anchor& anchor_;
  Planner& planner_;
  const ir::Window& window_;
  Shape x_;
  Shape y_;
  Shape covered_;
  Shape tiles_;
};

}  // namespace

bool try_plan_winograd(const Anchor& anchor, const Shape& x, const Shape& y) {
  const auto& window = anchor.node.as<ir::Window>();
  if (anchor.dtype() != DType::f32 || window.size != Ints{3, 3} || window.stride != Ints{1, 1} ||
      window.dilation != Ints{1, 1} || window.groups != 1) {
    return false;
  }
  Winograd winograd(anchor, x, y);
  if (!anchor.planner.device().uses_winograd || !winograd.pays()) return false;
  if (anchor.node.prim == ir::Prim::conv) winograd.forward();
  if (anchor.node.prim == ir::Prim::conv_input_grad) winograd.input_gradient();
  if (anchor.node.prim == ir::Prim::conv_filter_grad) winograd.filter_gradient();
  return true;
}

}  // namespace sterling::compiler
