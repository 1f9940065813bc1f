// Kernels that estimate a query's distances from the rows of a cell.
#pragma once

#include "core/codes.hpp"
#include "kernels/hits.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

// A cell's rows lie in strips. A strip has each byte of 32 codes, then 32 biases and 32 scales.
inline constexpr size_t kStripRows = 32, kMostStrips = 16;
// Where a row's byte lies among the 32, so that widening their sums leaves them in row order.
static constexpr size_t place_in_strip(size_t row) { return row % 8 * 4 + row % kStripRows / 8; }

// Four look-ups, for a pair of bytes, add up within one byte.
inline constexpr size_t kPairBits = 16;
static constexpr size_t strip_bytes(size_t n_pairs) {
  return kStripRows * (2 * n_pairs + 2 * sizeof(float));
}

// The weights of eight pairs lie side by side, in the order that their tables are made from.
static constexpr size_t count_weights(size_t n_pairs) { return ceil_div(n_pairs, 8) * 128; }
static constexpr size_t place_of_weight(size_t bit) {
  const size_t pair = bit / kPairBits;
  return pair / 8 * 128 + bit % kPairBits * 8 + pair % 8 / 2 + pair % 2 * 4;
}
inline constexpr size_t kTableBytesPerWeight = 4;

// With `sum` from the tables, slope * sum + intercept is the weights' product with a row's signs.
struct Tables {
  const uint8_t* entries;
  size_t n_pairs;
  float slope, intercept;
};

// A row's estimate is base + bias - scale * (that product).
struct CellQuery {
  Tables tables;
  float base;
  float limit;
  // Null, or each row's reach. A row whose estimate is within reach + scale * tolerance may be the
  // query itself, and is reported at a distance of 0, the least.
  const float* reaches;
  float tolerance;
  // What will be scanned next, of which each strip fetches this many cache lines.
  const uint8_t* ahead;
  size_t lines_ahead;
};

struct CellKernels {
  // Rounds the weights less the centre's.
  Tables (*fill_tables)(const float* weights, const float* centre_weights, size_t n_pairs,
                        uint8_t* entries);

  // Scans up to kMostStrips strips, numbering the cell's rows from `first_row`, and returns how
  // many hits it has written. They need room for a strip more than are scanned.
  size_t (*scan)(const CellQuery&, const uint8_t* strips, size_t begin, size_t end,
                 uint32_t first_row, Hit* hits);
};
HASHLDL_KERNEL_TABLE(CellKernels, cell_kernels)

}  // namespace hashldl
