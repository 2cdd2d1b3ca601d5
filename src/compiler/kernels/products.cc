// Matmul and the convolutions, as contractions. A convolution's groups are the batch.
#include "compiler/indexing/windows.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/contraction.h"
#include "compiler/kernels/depthwise.h"
#include "compiler/kernels/winograd.h"

namespace sterling::compiler {
namespace {

Contraction::Operand operand_of(const Anchor& anchor, ir::NodeId id, const Access& access) {
  return {anchor.expander.source(id), access, anchor.expander.words_of(id)};
}

void plan_product(const Anchor& anchor, const Ints& sizes, const Access& left, const Access& right,
                  const Access& result) {
  plan_contraction(anchor.planner, {anchor.name(), anchor.dtype(), sizes,
                                    operand_of(anchor, anchor.node.operands[0], left),
                                    operand_of(anchor, anchor.node.operands[1], right), result,
                                    anchor.sink, anchor.node.as<ir::Window>().rank()});
}

struct Convolution {
  const ir::Window& window;
  Shape x;
  Shape filter;
  Shape y;

  int rank() const { return window.rank(); }
  int64_t inputs() const { return filter[rank()]; }  // of a group, as are the outputs
  int64_t outputs() const { return filter.back() / window.groups; }
  Affine group() const { return Affine::count(kBatch, window.groups); }
  Affine in_channel(const Affine& within) const { return group() * inputs() + within; }
  Affine out_channel(const Affine& within) const { return group() * outputs() + within; }
};

bool try_plan_own_kernel(const Anchor& anchor, const Convolution& conv) {
  return try_plan_depthwise(anchor, conv.x, conv.y) || try_plan_winograd(anchor, conv.x, conv.y);
}

// The forward pass and the filter's gradient relate the same three counts, and sum different ones.
struct Triple {
  Ints sizes;
  Access x;
  Access filter;
  Access y;

  Triple(const Convolution& conv, int pixel_group, int patch_group) {
    const Shape pixels = conv.y.first(conv.rank() + 1);
    const Shape patches = conv.filter.first(conv.rank() + 1);
    const Coordinates pixel = digits(pixel_group, pixels);
    const Coordinates patch = digits(patch_group, patches);
    const Coordinates output = {conv.out_channel(Affine::count(kColumn, conv.outputs()))};
    sizes = Ints{conv.window.groups, 0, conv.outputs(), 0}
                .with(pixel_group, pixels.product())
                .with(patch_group, patches.product());
    x = under_window(conv.x, conv.window, pixel, patch, conv.in_channel(patch.back()));
    filter = element_at(patch + output, conv.filter);
    y = element_at(pixel + output, conv.y);
  }
};

}  // namespace

Contraction contraction_of_matmul(const Anchor& anchor) {
  const Shape& shape = anchor.shape();
  const Ints sizes = {shape.first(shape.rank() - 2).product(), shape[shape.rank() - 2],
                      shape.back(), anchor.shape(0).back()};
  const auto operand = [&](int number, int outer, int inner) {
    const auto [id, at] = anchor.expander.through_views(anchor.node.operands[number],
                                                        matrix_index(sizes, outer, inner));
    return operand_of(anchor, id, {at});
  };
  return {anchor.name(),
          anchor.dtype(),
          sizes,
          operand(0, kRow, kDepth),
          operand(1, kDepth, kColumn),
          {matrix_index(sizes, kRow, kColumn)},
          anchor.sink};
}

void plan_matmul(const Anchor& anchor) {
  plan_contraction(anchor.planner, contraction_of_matmul(anchor));
}

void plan_conv(const Anchor& anchor) {
  const Convolution conv{anchor.node.as<ir::Window>(), anchor.shape(0), anchor.shape(1),
                         anchor.shape()};
  if (try_plan_own_kernel(anchor, conv)) return;
  const Triple at(conv, kRow, kDepth);
  plan_product(anchor, at.sizes, at.x, at.filter, at.y);
}

void plan_conv_filter_grad(const Anchor& anchor) {
  const Convolution conv{anchor.node.as<ir::Window>(), anchor.shape(0), anchor.shape(),
                         anchor.shape(1)};
  if (try_plan_own_kernel(anchor, conv)) return;
  const Triple at(conv, kDepth, kRow);
  plan_product(anchor, at.sizes, at.x, at.y, at.filter);
}

void plan_conv_input_grad(const Anchor& anchor) {
  const Convolution conv{anchor.node.as<ir::Window>(), anchor.shape(), anchor.shape(1),
                         anchor.shape(0)};
  if (try_plan_own_kernel(anchor, conv)) return;
  plan_unreached_zeros(anchor);
  for (const PhaseSet& set : phase_sets(conv.x, conv.window)) {
    // All phases of a period read the same dy, so they are columns beside the channels.
    const Shape rows = Ints{conv.x[0]} + set.periods;
    const Shape columns = set.phases + Ints{conv.inputs()};
    const Shape depths = set.taps + Ints{conv.outputs()};
    const Coordinates row = digits(kRow, rows);
    const Coordinates column = digits(kColumn, columns);
    const Coordinates depth = digits(kDepth, depths);
    const auto [input, output, tap] =
        set.meeting(conv.window, between(row, 1, rows.rank()), column, depth);
    const Coordinates image = {row[0]};
    const Affine out_channel = conv.out_channel(depth.back());
    plan_product(anchor, {conv.window.groups, rows.product(), columns.product(), depths.product()},
                 element_at(image + output + Coordinates{out_channel}, conv.y),
                 element_at(tap + Coordinates{column.back(), out_channel}, conv.filter),
                 element_at(image + input + Coordinates{conv.in_channel(column.back())}, conv.x));
  }
}

}  // namespace sterling::compiler
