// Kernels that compare vectors with the centres of an index's cells, and find the nearest.
#pragma once

#include "core/codes.hpp"
#include "kernels/hits.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

// Vectors in the frame are padded with zeros to a multiple of this many values.
inline constexpr size_t kWidthPadding = 16;
inline constexpr size_t kQueryPadding = 8;  // A kernel may run this far past the last query.
// Values in the frame stop here, so that their squares fit.
inline constexpr float kLargestInFrame = 1e15f;

// Columns of floats are stored in panels of this many, a feature at a time.
inline constexpr size_t kPanelColumns = 32;
struct FloatPanels {
  const float* values;
  size_t n_features, n_columns;
};

// Columns of bytes are stored in panels too, four features at a time. A byte is kByteZero plus a
// number of steps, and has seven bits so that no instruction set's partial sums overflow.
inline constexpr size_t kBytePanelColumns = 16;
inline constexpr int kByteZero = 64, kMostCentreSteps = 63;
struct BytePanels {
  const uint8_t* values;
  size_t n_columns, width;
  const float* steps;
  const float* offsets;
  const uint8_t* next;  // The values that will be read after these.
};
struct RoundedColumn {
  float step, square;  // The square of its length, in steps.
};

// Its result for a column is square + the column's offset + unit * step * their bytes' product.
struct RoundedVector {
  const int8_t* values;
  float square, unit;
};
static constexpr size_t rounded_size(size_t width) { return width + round_up(width / 16, 16); }
struct Meeting {
  const RoundedVector* vector;
  float* out;
};

// Vectors in the frame, `width` apart. Their results go `stride` apart, for whole panels.
struct Comparison {
  const float* vectors;
  size_t count, width;
  float* out;
  size_t stride;
};

// No vector's results depend on the others, or on where it lies in memory.
struct RankingKernels {
  // Writes (values * factor - mean) * scale.
  void (*to_frame)(const double* values, double factor, const double* mean, double scale, size_t n,
                   float* out);
  float (*squared_distance)(const float* a, const float* b, size_t width);

  void (*products)(const Comparison&, const FloatPanels&);
  void (*squared_distances)(const Comparison&, const FloatPanels&);

  // Writes a column's bytes at its place in a panel, and rounds its values to match.
  RoundedColumn (*round_column)(float* values, size_t width, uint8_t* column);
  // For products, or for squared distances if the columns' offsets are their squares. `bytes` needs
  // room for rounded_size(width).
  RoundedVector (*round_vector)(const float* values, size_t width, bool by_product, int8_t* bytes);
  void (*compare_rounded)(const Meeting*, size_t count, const BytePanels&);

  // These take a multiple of 16 values, padded with infinity.
  uint32_t (*least)(const float* values, size_t n);
  // Lists, in no order, all the values up to some limit that at least `count` meet, and returns
  // how many those are. `hits` needs room for all, and 16 more.
  size_t (*lowest)(const float* values, size_t n, size_t count, Hit* hits);
};
HASHLDL_KERNEL_TABLE(RankingKernels, ranking_kernels)

}  // namespace hashldl
