#include "index/cells.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/buffer.hpp"
#include "core/layout.hpp"

namespace hashldl {

// Fills a new cell, a row at a time.
class CellWriter {
 public:
  CellWriter(size_t n_rows, size_t n_pairs, float radius) : cell(nullptr, n_rows, n_pairs, radius) {
    cell.bytes = zeroed<uint8_t>(cell.size());
    // No limit admits the padding.
    for (size_t i = n_rows; i % kStripRows; ++i) *writable(bias_of(cell, i)) = INFINITY;
  }

  // Copies all the rows of a cell, as the first.
  void start_with(const Cell& old) {
    const size_t n_whole = old.n_rows / kStripRows;
    n_written_ = n_whole * kStripRows;
    std::copy_n(old.bytes.get(), n_whole * strip_bytes(old.n_pairs_), writable(cell.bytes.get()));
    std::copy_n(old.reaches(), n_written_, writable(cell.reaches()));
    std::copy_n(old.rows(), n_written_, writable(cell.rows()));
    while (n_written_ < old.n_rows) copy(old, n_written_, old.rows()[n_written_]);
  }

  void copy(const Cell& from, size_t i, uint32_t row) {
    const float* bias = bias_of(from, i);
    write(code_of(from, i), kStripRows, {*bias, bias[kStripRows], from.reaches()[i]}, row);
  }

  void write(const uint8_t* code, size_t step, RowTerms terms, uint32_t row) {
    const size_t i = n_written_++;
    uint8_t* bytes = writable(code_of(cell, i));
    for (size_t j = 0; j < 2 * cell.n_pairs_; ++j) bytes[j * kStripRows] = code[j * step];
    float* bias = writable(bias_of(cell, i));
    *bias = terms.bias, bias[kStripRows] = terms.scale;
    writable(cell.reaches())[i] = terms.reach;
    writable(cell.rows())[i] = row;
  }

  Cell cell;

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

  size_t n_written_ = 0;
};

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
  if (start != n_bytes || cells.size() != model->n_cells) {
    throw std::invalid_argument("the cells do not match their sizes");
  }
}

Cells Cells::appended(const CodedRows& rows, Workers& workers) const {
  std::vector<uint32_t> ends(cells.size() + 1), order(rows.cells.size());
  for (const uint32_t cell : rows.cells) ++ends.at(size_t{cell} + 1);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (uint32_t i = 0; i < order.size(); ++i) order[ends[rows.cells[i]]++] = i;

  Cells grown = *this;
  grown.n_rows += order.size();
  const size_t n_words = words_for(model->n_bits);
  workers.run(
      cells.size(), workers.threads_for(50.0 * double(order.size())), [&](size_t c, size_t) {
        const size_t begin = c ? ends[c - 1] : 0;
        if (begin == ends[c]) return;
        CellWriter writer(cells[c].n_rows + ends[c] - begin, model->n_pairs, cells[c].radius);
        writer.start_with(cells[c]);
        for (const uint32_t i : std::span(order).subspan(begin, ends[c] - begin)) {
          const auto* code = reinterpret_cast<const uint8_t*>(rows.codes + i * n_words);
          writer.write(code, 1, rows.terms[i], uint32_t(n_rows + i));
          writer.cell.radius = std::max(writer.cell.radius, rows.lengths[i]);
        }
        grown.cells[c] = writer.cell;
      });
  return grown;
}

Cells Cells::filtered(const uint64_t* mask, Workers& workers) const {
  Cells rest = *this;
  rest.n_rows = 0;
  std::vector<uint32_t> numbers(n_rows);
  for (size_t row = 0; row < n_rows; rest.n_rows += is_marked(mask, row++)) {
    numbers[row] = uint32_t(rest.n_rows);
  }
  const auto stays = [&](uint32_t row) { return row < n_rows && is_marked(mask, row); };
  for (Cell& cell : rest.cells) {
    workers.check_cancelled();
    const uint32_t* rows = cell.rows();
    CellWriter writer(std::count_if(rows, rows + cell.n_rows, stays), model->n_pairs, cell.radius);
    for (size_t i = 0; i < cell.n_rows; ++i) {
      if (stays(rows[i])) writer.copy(cell, i, numbers[rows[i]]);
    }
    cell = writer.cell;
  }
  return rest;
}

}  // namespace hashldl
