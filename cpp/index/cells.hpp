// An index's first rows, sorted into cells and coded by their offsets from the cells' centres.
// A cell never changes: adding rows copies the cells that gain any, and shares the others.
#pragma once

#include <cmath>

#include "index/cell_model.hpp"
#include "index/placing.hpp"

namespace hashldl {

// What a row has beside its code. See CellQuery.
struct RowTerms {
  float bias, scale, reach;
};

// Its strips, then each row's number, then each row's reach, all padded to whole strips.
class Cell {
 public:
  Cell(std::shared_ptr<const uint8_t[]> bytes, size_t n_rows, size_t n_pairs, float radius)
      : bytes(std::move(bytes)), n_rows(uint32_t(n_rows)), radius(radius), n_pairs_(n_pairs) {}

  size_t n_strips() const { return ceil_div(n_rows, kStripRows); }
  size_t scanned_size() const { return n_strips() * strip_bytes(n_pairs_); }
  size_t size() const { return scanned_size() + n_strips() * 8 * kStripRows; }
  const uint32_t* rows() const {
    return reinterpret_cast<const uint32_t*>(bytes.get() + scanned_size());
  }
  const float* reaches() const {
    return reinterpret_cast<const float*>(rows() + n_strips() * kStripRows);
  }

  std::shared_ptr<const uint8_t[]> bytes;
  uint32_t n_rows;
  float radius;  // No offset is longer, among the rows to which this cell is the nearest.

 private:
  friend class CellWriter;
  size_t n_pairs_;
};

struct Cells {
  std::shared_ptr<const CellModel> model;
  std::vector<Cell> cells;
  size_t n_rows = 0;  // A row that lies in two cells counts once.

  // Takes over saved cells, which lie one after another, without copying or reading them.
  Cells(std::shared_ptr<const CellModel> model, std::span<const uint32_t> sizes, const float* radii,
        std::shared_ptr<const uint8_t[]> bytes, size_t n_bytes);

  // A wide cell may hold a large product, however its centre lies.
  float optimism(size_t cell) const {
    return 2 / std::sqrt(float(model->n_features + 3)) * cells[cell].radius;
  }
  // Keeps the marked rows, and numbers them anew.
  Cells filtered(const uint64_t* mask, Workers& workers) const;
};

// Cells with room for new rows. An entry is one copy of a row, in the order of the placing. Any
// thread may write any entry, and the cells are complete once all are written.
class GrowingCells {
 public:
  GrowingCells(const Cells& old, const Placing& placing, Workers& workers);

  void write(size_t entry, const uint8_t* code, RowTerms terms);

  Cells cells;

 private:
  const Placing& placing_;
  const size_t first_row_;
  std::vector<uint32_t> places_;
};

}  // namespace hashldl
