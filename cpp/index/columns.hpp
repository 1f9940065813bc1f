// Vectors stored as columns, as the ranking kernels read them.
#pragma once

#include <memory>
#include <vector>

#include "kernels/vectors/cell_ranking.hpp"

namespace hashldl {

class Columns {
 public:
  Columns(size_t n_columns, size_t n_features);

  void put(size_t column, const float* values, float factor = 1);
  FloatPanels panels() const { return panels(0, n_columns_); }
  // From the start of a panel.
  FloatPanels panels(size_t first, size_t count) const {
    return {values_.get() + first * n_features_, n_features_, count};
  }
  size_t n_padded() const { return n_columns_; }

 private:
  size_t n_columns_, n_features_;
  std::shared_ptr<float[]> values_;
};

// Columns that are rounded to bytes, which are compared four to eight times as fast.
class ByteColumns {
 public:
  // A column that is never put has the result `blank`.
  ByteColumns(size_t n_columns, size_t width, float blank);

  // Rounds `width` values where they lie, and keeps them times the factor. Returns the square of
  // that length.
  float put(size_t column, float* values, float factor);
  // From the start of a panel. The columns from `next` on will be read after these.
  BytePanels panels(size_t first, size_t count, bool by_product, size_t next) const;

 private:
  size_t width_;
  std::vector<float> steps_, squares_, zeros_;
  std::shared_ptr<uint8_t[]> bytes_;
};

}  // namespace hashldl
