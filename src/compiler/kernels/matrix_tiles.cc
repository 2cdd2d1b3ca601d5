#include "compiler/kernels/matrix_tiles.h"

#include <array>
#include <utility>

namespace sterling::compiler {
namespace {

// Whether each aligned run of eight counts of `group` is a vector in memory, wholly inside or not.
bool is_packed(const Contraction& product, const Contraction::Operand& operand, int group) {
  const auto is_run = [&](const Digit& digit) {
    return digit.group == group && digit.place % kPacked != 0;
  };
  const Affine& index = operand.access.index;
  for (const auto& [digit, stride] : index.terms()) {
    const bool is_whole = digit.place == 1 && digit.extent % kPacked == 0 && stride == 1;
    if (is_run(digit) ? !is_whole : stride % kPacked != 0) return false;
  }
  for (const Access::Bound& bound : operand.access.bounds) {
    for (const Term& term : bound.coordinate.terms()) {
      if (is_run(term.digit)) return false;
    }
  }
  return operand.packed && index.runs_along(group) && index.offset() % kPacked == 0 &&
         product.sizes[group] % kPacked == 0;
}

}  // namespace

PanelLayout::PanelLayout(const Tiling& tiling, int group, bool along_depth)
    : group(group),
      run_group(along_depth ? kDepth : group),
      runs(along_depth ? tiling.side(group).size() : tiling.depth),
      vectors_each(tiling.side(group).size() * tiling.depth / runs / kPacked) {}

ValueId PanelLayout::matrix(const CooperativeMatrices& matrices, const SharedArray& shared,
                            Scalar start, Scalar line, int offset, int depth) const {
  const bool along_depth = run_group == kDepth;
  const Scalar first = start + (along_depth ? line * stride() : line / kPacked);
  const int within =
      along_depth ? offset * stride() + depth / kPacked : depth * stride() + offset / kPacked;
  return matrices.load(
      group == kRow ? CooperativeMatrices::Use::left : CooperativeMatrices::Use::right, shared,
      first + within, stride(), along_depth != (group == kRow));
}

MatrixPanel::MatrixPanel(Kernel& kernel, const Contraction& product, const Tiling& tiling,
                         int group, const SharedArray& shared, int start)
    : kernel_(kernel),
      dtype_(product.dtype),
      operand_(product.operand(group)),
      threads_(tiling.threads()),
      layout_(product, tiling, group),
      is_packed_(is_packed(product, operand_, layout_.run_group)),
      piece_words_(is_packed_ || !operand_.access.bounds.empty() ? kLanes : 1),
      shared_(shared),
      start_(start),
      expression_(kernel, product.sizes) {
  for (int each : {group, kDepth}) {
    if (tiling.overruns(product.sizes, each)) guard_ = expression_.inside(each, guard_);
  }
  if (!is_packed_) {
    element_ =
        read_or(expression_, operand_.source, operand_.access, guard_, Literal({dtype_, {}}));
    return;
  }
  guard_ = expression_.inside(operand_.access, guard_);
  index_ = expression_.choose(guard_, expression_.value_of(operand_.access.index),
                              expression_.constant(kernel.u32(0)));
}

void MatrixPanel::fetch(const Scalars& origin) {
  fetched_.clear();
  for (int first = 0; first < pieces(); first += threads_) {
    const int across = layout_.run_group == kDepth ? layout_.group : kDepth;
    Scalars counts = origin;
    // Threads to spare fetch a run that exists, and commit nothing.
    const Scalar run = first + threads_ <= pieces() ? run_of(first) : run_of(first) % layout_.runs;
    counts[across] = origin[across] + run;
    counts[layout_.run_group] = origin[layout_.run_group] + piece_of(first) * (2 * piece_words_);
    fetched_.push_back(is_packed_ ? fetch_vector(counts) : fetch_elements(counts));
  }
}

void MatrixPanel::commit() {
  for (int first = 0; first < pieces(); first += threads_) {
    const Scalars words = fetched_[first / threads_]();
    const auto write = [&] {
      const Scalar run = start_ + run_of(first) * layout_.stride();
      const Scalar piece = piece_of(first);
      if (piece_words_ == kLanes) return shared_.set(run + piece, words);
      shared_.set_lane(run + piece / kLanes, piece % kLanes, words[0]);
    };
    first + threads_ <= pieces() ? write()
                                 : kernel_.when(kernel_.thread() < pieces() - first, write);
  }
}

MatrixPanel::Fetched MatrixPanel::fetch_vector(const Scalars& counts) {
  Instance instance(expression_, counts);
  const Scalars words = kernel_.read(*operand_.packed, instance.lane(index_, 0) / 2, kLanes);
  if (!guard_) return [words] { return Scalars(words); };
  return [words, is_real = instance.lane(guard_, 0)] {
    Scalars kept;
    for (Scalar word : words) kept.push_back(select(is_real, word, 0));
    return kept;
  };
}

MatrixPanel::Fetched MatrixPanel::fetch_elements(Scalars counts) {
  const Scalar first = counts[layout_.run_group];
  std::vector<Instance> instances;
  for (int i = 0; i < 2 * piece_words_; ++i) {
    counts[layout_.run_group] = first + i;
    instances.emplace_back(expression_, counts).start_loads();
  }
  return [this, instances]() mutable {
    const auto half = [&](int i) { return to_memory(instances[i].lane(element_, 0), dtype_); };
    Scalars words;
    for (int i = 0; i < 2 * piece_words_; i += 2) words.push_back(half(i) | half(i + 1) << 16);
    return words;
  };
}

// Shared memory serves two runs of four vectors at once. With their padding, neighbouring runs
// would meet in one bank, and runs that are four apart do not. So threads take them as 0, 4, 1, 5,
// ...
Scalar MatrixPanel::run_of(int first) const {
  Scalar run = kernel_.thread() / pieces_each();
  if (layout_.vectors_each == 4 && threads_ % (8 * pieces_each()) == 0)
    run = run / 8 * 8 + run % 2 * 4 + run / 2 % 4;
  return run + first / pieces_each();
}

Scalar MatrixPanel::piece_of(int first) const {
  return kernel_.thread() % pieces_each() + first % pieces_each();
}

MatrixShare::MatrixShare(Kernel& kernel, const Tiling& tiling, DType dtype)
    : kernel_(kernel),
      tiling_(tiling),
      unit_(kernel.device().matrix_units),
      matrices_(kernel, {dtype, unit_.rows, unit_.columns, unit_.depth}),
      row_worker_(matrices_.subgroup() / tiling.columns.workers),
      first_column_(matrices_.subgroup() % tiling.columns.workers * tiling.columns.lines_each()) {}

MatrixShare::Operand MatrixShare::held(const Operand& operand, int group) const {
  const int lines = tiling_.side(group).lines_each();
  const Scalar first = group == kRow ? row_worker_ * lines : first_column_;
  std::map<std::pair<int, int>, ValueId> loaded;  // by offset and depth
  for (int offset = 0; offset < lines; offset += group == kRow ? unit_.rows : unit_.columns) {
    for (int depth = 0; depth < tiling_.depth; depth += unit_.depth)
      loaded[{offset, depth}] = operand(matrices_, first, offset, depth);
  }
  return [loaded](const CooperativeMatrices&, Scalar, int offset, int depth) {
    return loaded.at({offset, depth});
  };
}

MatrixSums::MatrixSums(Kernel& kernel, const Tiling& tiling, DType dtype)
    : MatrixShare(kernel, tiling, dtype) {
  while (std::ssize(sums_) < int64_t{down()} * across()) sums_.push_back(matrices_.new_sum());
}

void MatrixSums::add(const Operand& rows, const Operand& columns) const {
  const Scalar first_row = row_worker_ * tiling_.rows.lines_each();
  for (int depth = 0; depth < tiling_.depth; depth += unit_.depth) {
    std::vector<ValueId> rights(across());
    for (int j = 0; j < across(); ++j)
      rights[j] = columns(matrices_, first_column_, j * unit_.columns, depth);
    for (int i = 0; i < down(); ++i) {
      const ValueId left = rows(matrices_, first_row, i * unit_.rows, depth);
      for (int j = 0; j < across(); ++j) {
        matrices_.add_product(sums_[i * across() + j], left, rights[j]);
      }
    }
  }
}

void MatrixSums::store_row(int row, const SharedArray& shared, Scalar start) const {
  const Scalar corner = start + first_column_ / kLanes;
  for (int j = 0; j < across(); ++j) {
    matrices_.store(sums_[row * across() + j], shared, corner + j * unit_.columns / kLanes,
                    row_stride(tiling_));
  }
}

void MatrixSums::spill(const SharedArray& shared) const {
  kernel_.barrier();
  for (int i = 0; i < down(); ++i) {
    const Scalar row = row_worker_ * tiling_.rows.lines_each() + i * unit_.rows;
    store_row(i, shared, row * row_stride(tiling_));
  }
  kernel_.barrier();
}

// A loop, as the epilogue's code for all the strips would not fit a core's instruction cache.
void MatrixSums::write(Tile& tile, const SharedArray& shared) const {
  kernel_.loop(kernel_.u32(0), kernel_.u32(down()), kernel_.u32(1),
               [&](Scalar strip) { write_strip(strip, tile, shared); });
}

void MatrixSums::write_strip(Scalar strip, Tile& tile, const SharedArray& shared) const {
  kernel_.barrier();
  const Scalar start = row_worker_ * (unit_.rows * row_stride(tiling_));
  for (int row = 0; row < down(); ++row)
    kernel_.when(equal(strip, row), [&] { store_row(row, shared, start); });
  kernel_.barrier();
  const int width = tiling_.columns.quads();
  // The registers that held the panels are free by now.
  const size_t at_once = (kernel_.device().holds_panels ? 2 : 1) * Tile::kQuadsAtOnce;
  std::vector<Tile::Quad> quads;
  for (int first = 0; first < tiling_.rows.workers * unit_.rows * width;
       first += tiling_.threads()) {
    const Scalar row = kernel_.thread() / width + first / width;
    const Scalar quad = kernel_.thread() % width + first % width;
    Scalars sums = shared.get(row * row_stride(tiling_) + quad);
    for (Scalar& sum : sums) sum = bitcast(sum, DType::f32);
    quads.push_back(
        {row / unit_.rows * tiling_.rows.lines_each() + row % unit_.rows + strip * unit_.rows,
         quad * kLanes, sums});
    if (quads.size() == at_once) tile.write(std::exchange(quads, {}));
  }
  tile.write(quads);
}

void multiply_on_matrix_units(Kernel& kernel, const Contraction& product, const Tiling& tiling) {
  Tile tile(kernel, product, tiling, kernel.group());
  const int left_size = PanelLayout(product, tiling, kRow).size();
  const SharedArray shared(
      kernel, DType::u32, kLanes,
      std::max(left_size + PanelLayout(product, tiling, kColumn).size(),
               MatrixSums::strip_vectors(tiling, kernel.device().matrix_units)));
  std::array panels = {MatrixPanel(kernel, product, tiling, kRow, shared, 0),
                       MatrixPanel(kernel, product, tiling, kColumn, shared, left_size)};
  const MatrixSums sums(kernel, tiling, product.dtype);
  tile.walk(panels, [&] { sums.add(matrices_of(panels[0]), matrices_of(panels[1])); });
  sums.write(tile, shared);
}

}  // namespace sterling::compiler
