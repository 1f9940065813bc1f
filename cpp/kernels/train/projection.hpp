// Kernels for the sign pass: centre a tile of rows, project it, pack the signs, update the sums.
#pragma once

#include "core/codes.hpp"
#include "kernels/vectors/rows.hpp"

namespace hashldl {

inline constexpr size_t kTileRows = 64;        // One word has a bit for each row of a tile.
inline constexpr size_t kPaddedTileRows = 72;  // Room for the product to run past the last row.
inline constexpr size_t kPanelBits = 32;       // Weights are stored this many columns at a time.

// A row x with labels d is expanded to [(x - mean) * scale, 1, e, e / |e|], for e = d - label_mean.
// Centring happens in float64, so a large offset costs no precision in the float32 products.
struct Expansion {
  size_t n_features;
  const double* mean;
  const double* scale;
  size_t n_labels;
  const double* label_mean;
  // If given, each expanded row is multiplied by its own: signs stay, and sums are weighted.
  const double* row_weights = nullptr;
};

static constexpr size_t expanded_width(const Expansion& expansion) {
  return expansion.n_features + 1 + 2 * expansion.n_labels;
}

// Expanded rows are padded with zeros to whole registers.
static constexpr size_t tile_stride(size_t width) { return ceil_div(width, 16) * 16; }

static constexpr size_t gram_stride(size_t width) {
  return ceil_div(width, kPanelBits) * kPanelBits;
}

struct Ahead {
  const char* start;
  size_t bytes;
};

struct ProjectionKernels {
  // Folds the rows into each column's sum, minimum and maximum.
  void (*summarise)(const Rows& rows, size_t n_features, double* sum, double* minimum,
                    double* maximum);

  // Writes the first expanded_width() values of each row, `stride` apart.
  void (*expand)(const Rows& rows, const Expansion& expansion, size_t stride, float* tile);

  // Multiplies `count` rows by one panel (width x kPanelBits) into scores (rows x kPanelBits).
  // Meanwhile it brings `ahead` into cache, so that reading the next rows overlaps the arithmetic.
  void (*multiply)(const float* tile, size_t count, size_t width, const float* panel, float* scores,
                   Ahead ahead);
  // Gives the signs of each row of those scores. Returns whether all are finite.
  bool (*sign)(const float* scores, size_t count, uint32_t* signs);
  // Adds the products of a tile's columns to `gram`, whose rows are gram_stride(width) apart. Only
  // the entries on and above the diagonal are complete. It reads and writes up to kPanelBits
  // values past a row, and kPanelBits rows past the last.
  void (*add_gram)(const float* tile, size_t count, size_t width, float* gram, Ahead ahead);

  // For one word of each row's code: adds the row to sums[bit] (64 x stride) where the bit came on,
  // and subtracts it where the bit went off. Returns the number of flips.
  size_t (*update_sums)(const float* tile, size_t stride, const uint64_t (&before)[kTileRows],
                        const uint64_t (&after)[kTileRows], float* sums);
};

HASHLDL_KERNEL_TABLE(ProjectionKernels, projection_kernels)

}  // namespace hashldl
