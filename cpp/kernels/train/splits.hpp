// The inner loops of growing trees on binned columns.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"

namespace hashldl {

inline constexpr size_t kCuts = 16;  // The neighbouring columns that a forest tries at once.

// A boosted row or bin is `width` gradients and then `width` curvatures, padded with zeros. The
// last curvature is the weight instead. `width` is a multiple of 4.
struct BinnedEntries {
  const uint64_t* starts;
  const uint32_t* slots;  // Each row's bins among those of all columns, but for the usual ones.
};

struct Cut {
  float gain;
  uint32_t bin;
};

struct SplitKernels {
  // Fills sums (n_values x kCuts) with the `values` of the rows whose bins are at most the `cuts`.
  void (*sum_below)(const uint8_t* bins, size_t stride, const uint8_t* cuts, const uint32_t* rows,
                    size_t n_rows, const float* values, size_t n_values, float* sums);
  // Adds the rows to `histogram`, and to `total`.
  void (*add_rows)(BinnedEntries, const uint32_t* rows, size_t n_rows, const float* slopes,
                   size_t width, float* histogram, float* total);
  // Returns the best cut of one column, by the score of both sides. The bin `usual` is not read.
  // `scratch` holds 2 * width values.
  Cut (*best_cut)(const float* bins, size_t n_bins, size_t usual, const float* total, size_t width,
                  float ridge, float min_weight, float* scratch);
};
HASHLDL_KERNEL_TABLE(SplitKernels, split_kernels)

}  // namespace hashldl
