#include "index/cells.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/buffer.hpp"
#include "core/layout.hpp"

namespace hashldl {

// Fills a cell that no search has seen yet.
class CellWriter {
 public:
  explicit CellWriter(const Cell& cell) : cell_(cell) {}

  // No limit admits the padding.
  void clear_last_strip() const {
    if (cell_.n_rows == 0) return;
    const std::vector<uint8_t> no_code(2 * cell_.n_pairs_);
    for (size_t i = cell_.n_rows; i % kStripRows; ++i)
      write(i, no_code.data(), 1, {INFINITY, 0, 0}, 0);
  }

  // Copies all the rows of a cell, as the first.
  void start_with(const Cell& old) const {
    const size_t n_whole = old.n_rows / kStripRows, n_rows = n_whole * kStripRows;
    std::copy_n(old.bytes.get(), n_whole * strip_bytes(old.n_pairs_), writable(cell_.bytes.get()));
    std::copy_n(old.reaches(), n_rows, writable(cell_.reaches()));
    std::copy_n(old.rows(), n_rows, writable(cell_.rows()));
    for (size_t i = n_rows; i < old.n_rows; ++i) copy(i, old, i, old.rows()[i]);
  }

  void copy(size_t i, const Cell& from, size_t place, uint32_t row) const {
    const float* bias = bias_of(from, place);
    write(i, code_of(from, place), kStripRows, {*bias, bias[kStripRows], from.reaches()[place]},
          row);
  }

  void write(size_t i, const uint8_t* code, size_t step, RowTerms terms, uint32_t row) const {
    uint8_t* bytes = writable(code_of(cell_, i));
    for (size_t j = 0, n = 2 * cell_.n_pairs_; j < n; ++j) bytes[j * kStripRows] = code[j * step];
    float* bias = writable(bias_of(cell_, i));
    *bias = terms.bias, bias[kStripRows] = terms.scale;
    writable(cell_.reaches())[i] = terms.reach;
    writable(cell_.rows())[i] = row;
  }

 private:
  template <class T>
  static T* writable(const T* values) {
    return const_cast<T*>(values);
  }
  static const uint8_t* strip_of(const Cell& cell, size_t i) {
    return cell.bytes.get() + i / kStripRows * strip_bytes(cell.n_pairs_);
  }
  static const uint8_t* code_of(const Cell& cell, size_t i) {
    return strip_of(cell, i) + place_in_strip(i);
  }
  static const float* bias_of(const Cell& cell, size_t i) {
    const uint8_t* after_codes = strip_of(cell, i) + 2 * cell.n_pairs_ * kStripRows;
    return reinterpret_cast<const float*>(after_codes) + i % kStripRows;
  }

  const Cell& cell_;
};

namespace {

// One block can have huge pages, and leaves no holes in the heap.
void share_one_block(std::vector<Cell>& cells) {
  size_t n_bytes = 0;
  for (const Cell& cell : cells) n_bytes += cell.size();
  const auto block = allocate<uint8_t>(n_bytes);
  const uint8_t* next = block.get();
  for (Cell& cell : cells) cell.bytes = {block, next}, next += cell.size();
}

}  // namespace

Cells::Cells(std::shared_ptr<const CellModel> model, std::span<const uint32_t> sizes,
             const float* radii, std::shared_ptr<const uint8_t[]> bytes, size_t n_bytes)
    : model(model) {
  size_t start = 0;
  for (const uint32_t size : sizes) {
    cells.emplace_back(std::shared_ptr<const uint8_t[]>(bytes, bytes.get() + start), size,
                       model->n_pairs, *radii++);
    n_rows += size;
    if ((start += cells.back().size()) > n_bytes) break;
  }
  if (start != n_bytes || cells.size() != model->n_cells || n_rows % model->n_copies) {
    throw std::invalid_argument("the cells do not match their sizes");
  }
  n_rows /= model->n_copies;
}

Cells Cells::filtered(const uint64_t* mask, Workers& workers) const {
  Cells rest = *this;
  rest.n_rows = 0;
  std::vector<uint32_t> numbers(n_rows);
  for (size_t row = 0; row < n_rows; rest.n_rows += is_marked(mask, row++)) {
    numbers[row] = uint32_t(rest.n_rows);
  }
  const auto stays = [&](uint32_t row) { return row < n_rows && is_marked(mask, row); };
  for (Cell& cell : rest.cells)
    cell.n_rows = uint32_t(std::count_if(cell.rows(), cell.rows() + cell.n_rows, stays));
  share_one_block(rest.cells);
  for (size_t c = 0; c < cells.size(); ++c) {
    workers.check_cancelled();
    const CellWriter writer(rest.cells[c]);
    const uint32_t* rows = cells[c].rows();
    for (size_t i = 0, n_kept = 0; i < cells[c].n_rows; ++i) {
      if (stays(rows[i])) writer.copy(n_kept++, cells[c], i, numbers[rows[i]]);
    }
    writer.clear_last_strip();
  }
  return rest;
}

GrowingCells::GrowingCells(const Cells& old, const Placing& placing, Workers& workers)
    : cells(old), placing_(placing), first_row_(old.n_rows), places_(placing.cells.size()) {
  const size_t n_copies = old.model->n_copies, n_new = placing.squares.size();
  cells.n_rows += n_new;
  for (size_t entry = 0; entry < places_.size(); ++entry)
    places_[entry] = cells.cells[placing.cells[entry]].n_rows++;
  for (size_t i = 0; i < n_new; ++i) {
    float& radius = cells.cells[placing.cells[i * n_copies]].radius;
    radius = std::max(radius, std::sqrt(placing.squares[i]));
  }
  // A block lives as long as any cell in it, so only a large addition starts one.
  const bool moves_all = 8 * n_new >= old.n_rows;
  if (moves_all) share_one_block(cells.cells);
  const size_t n_threads = workers.threads_for(moves_all ? 10.0 * double(cells.n_rows) : 0);
  workers.run(cells.cells.size(), n_threads, [&](size_t c, size_t) {
    Cell& cell = cells.cells[c];
    if (!moves_all && cell.n_rows == old.cells[c].n_rows) return;
    if (!moves_all) cell.bytes = allocate<uint8_t>(cell.size());
    CellWriter(cell).start_with(old.cells[c]);
    CellWriter(cell).clear_last_strip();
  });
}

void GrowingCells::write(size_t entry, const uint8_t* code, RowTerms terms) {
  const size_t n_copies = cells.model->n_copies;
  if (entry % n_copies) terms.reach = -INFINITY;  // A row finds itself in its nearest cell.
  CellWriter(cells.cells[placing_.cells[entry]])
      .write(places_[entry], code, 1, terms, uint32_t(first_row_ + entry / n_copies));
}

}  // namespace hashldl
