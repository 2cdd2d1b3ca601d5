// The parts of the matrix kernel for half types on matrix units: each subgroup sums a few small
// matrices, in float32.
#pragma once

#include "compiler/kernel_ir/matrices.h"
#include "compiler/kernels/tile.h"

namespace sterling::compiler {

// Shared memory is vectors of four words, so of eight halves.
inline constexpr int kPacked = 2 * kLanes;

// An operand's layout in shared memory: the same order as in device memory, with each run padded
// against bank conflicts.
struct PanelLayout {
  int group;
  int run_group;
  int runs;
  int vectors_each;

  PanelLayout(const Tiling& tiling, int group, bool along_depth);
  PanelLayout(const Contraction& product, const Tiling& tiling, int group)
      : PanelLayout(tiling, group, runs_along_depth(product, group, kPacked)) {}

  int stride() const { return vectors_each + 1; }
  int size() const { return runs * stride(); }
  // The matrix that starts at `line` + `offset`, both multiples of eight, and at `depth`.
  ValueId matrix(const CooperativeMatrices& matrices, const SharedArray& shared, Scalar start,
                 Scalar line, int offset, int depth) const;
};

// Moves one operand from device memory, through shared memory, into matrices.
class MatrixPanel {
 public:
  MatrixPanel(Kernel& kernel, const Contraction& product, const Tiling& tiling, int group,
              const SharedArray& shared, int start);

  void fetch(const Scalars& origin);
  void commit();
  ValueId matrix(const CooperativeMatrices& matrices, Scalar line, int offset, int depth) const {
    return layout_.matrix(matrices, shared_, kernel_.u32(start_), line, offset, depth);
  }

 private:
  // Gives a piece's words. It is called well after the loads were issued, to hide their latency.
  using Fetched = std::function<Scalars()>;

  Fetched fetch_vector(const Scalars& counts);
  Fetched fetch_elements(Scalars counts);
  int pieces_each() const { return layout_.vectors_each * kLanes / piece_words_; }
  int pieces() const { return layout_.runs * pieces_each(); }
  Scalar run_of(int first) const;
  Scalar piece_of(int first) const;

  Kernel& kernel_;
  DType dtype_;
  const Contraction::Operand& operand_;
  int threads_;
  PanelLayout layout_;
  bool is_packed_;
  // A thread moves a run in pieces of this many words. Where elements are loaded singly, pieces of
  // one word let neighbouring threads read neighbouring memory. Windows keep whole vectors, since
  // each run that a thread visits has bounds of its own to hold in registers.
  int piece_words_;
  SharedArray shared_;
  int start_;
  FusedExpression expression_;
  Ref guard_;
  Ref index_;
  Ref element_;
  std::vector<Fetched> fetched_;
};

// A subgroup's share of a tile.
class MatrixShare {
 public:
  // Takes the arguments of MatrixPanel::matrix.
  using Operand = std::function<ValueId(const CooperativeMatrices&, Scalar, int, int)>;

  MatrixShare(Kernel& kernel, const Tiling& tiling, DType dtype);

  // Loads the subgroup's matrices of an operand now, so that shared memory is free for other uses.
  Operand held(const Operand& operand, int group) const;

 protected:
  // How many matrices the share has.
  int down() const { return tiling_.rows.lines_each() / unit_.rows; }
  int across() const { return tiling_.columns.lines_each() / unit_.columns; }

  Kernel& kernel_;
  Tiling tiling_;
  const MatrixUnits& unit_;
  CooperativeMatrices matrices_;
  Scalar row_worker_;
  Scalar first_column_;
};

// The sums of that share, which start as zeros.
class MatrixSums : public MatrixShare {
 public:
  MatrixSums(Kernel& kernel, const Tiling& tiling, DType dtype);

  // Adds the products of as much depth as shared memory holds.
  void add(const Operand& rows, const Operand& columns) const;
  // No thread knows which elements of a matrix it holds, so they leave through shared memory, whose
  // rows are `row_stride` vectors apart. `spill` puts the whole tile there. `write` passes it to
  // the sink in strips, each one row of matrices from every subgroup.
  void spill(const SharedArray& shared) const;
  void write(Tile& tile, const SharedArray& shared) const;
  static int row_stride(const Tiling& tiling) { return tiling.columns.quads() + 2; }
  static int strip_vectors(const Tiling& tiling, const MatrixUnits& unit) {
    return tiling.rows.workers * unit.rows * row_stride(tiling);
  }

 private:
  void store_row(int row, const SharedArray& shared, Scalar start) const;
  void write_strip(Scalar strip, Tile& tile, const SharedArray& shared) const;

  std::vector<ValueId> sums_;  // row by row
};

inline MatrixSums::Operand matrices_of(const MatrixPanel& panel) {
  return std::bind_front(&MatrixPanel::matrix, &panel);
}

}  // namespace sterling::compiler
