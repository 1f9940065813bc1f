#include "trees/bins.hpp"

#include <algorithm>
#include <cmath>

namespace hashldl {

Bins::Bins(const double* X, size_t n_rows, size_t n_columns, const double* edges, size_t n_edges,
           Workers& workers)
    : n_rows(n_rows),
      n_columns(n_columns),
      stride(n_columns + kCuts),
      values(n_rows * stride),
      by_column(n_rows * n_columns) {
  first_slots.push_back(0);
  for (size_t j = 0; j < n_columns; ++j) {
    const double* own = edges + j * n_edges;
    const size_t count = std::find(own, own + n_edges, INFINITY) - own;
    first_slots.push_back(first_slots.back() + count + 1);
  }
  std::vector<uint32_t> counts(first_slots.back());
  for (size_t i = 0; i < n_rows; ++i) {
    workers.check_cancelled();
    uint8_t* row = &values[i * stride];
    for (size_t j = 0; j < n_columns; ++j) {
      size_t bin = 0;
      for (size_t size = n_bins(j); size > 1; size -= size / 2) {
        bin += (edges[j * n_edges + bin + size / 2 - 1] < X[i * n_columns + j]) * (size / 2);
      }
      row[j] = by_column[j * n_rows + i] = bin;
      ++counts[first_slots[j] + bin];
    }
    for (size_t j = n_columns; j < stride; ++j) row[j] = row[j - n_columns];
  }
  for (size_t j = 0; j < n_columns; ++j) {
    const uint32_t* own = &counts[first_slots[j]];
    usual.push_back(std::max_element(own, own + n_bins(j)) - own);
  }
  starts.push_back(0);
  for (size_t i = 0; i < n_rows; ++i) {
    for (size_t j = 0; j < n_columns; ++j) {
      const uint8_t bin = values[i * stride + j];
      if (bin != usual[j]) slots.push_back(first_slots[j] + bin);
    }
    starts.push_back(slots.size());
  }
}

size_t Bins::partition(std::span<uint32_t> rows, size_t column, size_t cut, uint32_t* spare) const {
  const uint8_t* bins = &by_column[column * n_rows];
  size_t n_left = 0, n_right = 0;
  for (const uint32_t row : rows) {
    const bool is_left = bins[row] <= cut;
    rows[n_left] = spare[n_right] = row;
    n_left += is_left;
    n_right += !is_left;
  }
  std::copy_n(spare, n_right, rows.begin() + n_left);
  return n_left;
}

}  // namespace hashldl
