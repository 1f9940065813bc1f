// An index's first rows, sorted into cells and coded by their offsets from the cells' centres.
// A cell never changes: adding rows copies the cells that gain any, and shares the others.
#pragma once

#include "core/parallel.hpp"
#include "index/cell_model.hpp"

namespace hashldl {

// What a row has beside its code. See CellQuery.
struct RowTerms {
  float bias, scale, reach;
};

// Its strips, then each row's reach, then each row's number, all padded to whole strips.
class Cell {
 public:
  Cell(std::shared_ptr<const uint8_t[]> bytes, size_t n_rows, size_t n_pairs, float radius)
      : bytes(std::move(bytes)), n_rows(uint32_t(n_rows)), radius(radius), n_pairs_(n_pairs) {}

  size_t n_strips() const { return ceil_div(n_rows, kStripRows); }
  size_t size() const { return n_strips() * (strip_bytes(n_pairs_) + 8 * kStripRows); }
  const float* reaches() const {
    return reinterpret_cast<const float*>(bytes.get() + n_strips() * strip_bytes(n_pairs_));
  }
  const uint32_t* rows() const {
    return reinterpret_cast<const uint32_t*>(reaches() + n_strips() * kStripRows);
  }

  std::shared_ptr<const uint8_t[]> bytes;
  uint32_t n_rows;
  float radius;  // No row's offset is longer.

 private:
  friend class CellWriter;
  size_t n_pairs_;
};

// Rows to add, in order.
struct CodedRows {
  std::span<const uint32_t> cells;
  const uint64_t* codes;
  const RowTerms* terms;
  const float* lengths;  // Of the offsets.
};

struct Cells {
  std::shared_ptr<const CellModel> model;
  std::vector<Cell> cells;
  size_t n_rows = 0;

  // Takes over saved cells, which lie one after another, without copying or reading them.
  Cells(std::shared_ptr<const CellModel> model, std::span<const uint32_t> sizes, const float* radii,
        std::shared_ptr<const uint8_t[]> bytes, size_t n_bytes);

  Cells appended(const CodedRows& rows, Workers& workers) const;
  // Keeps the marked rows, and numbers them anew.
  Cells filtered(const uint64_t* mask, Workers& workers) const;
};

}  // namespace hashldl
