// Kernels for the graph hashers: SGH's pass for one bit, and the anchor graph's pass for all bits.
#pragma once

#include "core/codes.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

inline constexpr size_t kColumnMultiple = 16;  // Widths below are whole registers on every CPU.

// Row i is values[i] * scales[i]. The pass is bound by memory, so large matrices are held as int8.
struct ScaledRows {
  const void* values;
  bool is_float;
  const float* scales;
  size_t n_rows, width;
};

// A sparse matrix Z with the same number of entries in every row.
struct AnchorLinks {
  const int32_t* anchors;
  const float* weights;
  size_t n_rows, per_row;
};

// Row i's scores are Z[i] * of_anchors + of_rows[i]. Both have n_bits columns; of_rows may be null.
struct GraphScores {
  const float* of_anchors;
  const float* of_rows;
  size_t n_bits;
};

struct GraphKernels {
  // Adds to `sum` the rows whose product with `direction` exceeds `threshold`, and subtracts the
  // others. Returns how many it added.
  size_t (*signed_sum)(const ScaledRows& rows, size_t begin, size_t end, const float* direction,
                       float threshold, float* sum);

  // Replaces the rows' codes by the signs of their scores. Unless `sums` (anchors x n_bits) is
  // null, adds to it the change in Z' * bits. Returns the number of flips.
  size_t (*update_codes)(const AnchorLinks& links, size_t begin, size_t end,
                         const GraphScores& scores, uint64_t* codes, double* sums);
};

HASHLDL_KERNEL_TABLE(GraphKernels, graph_kernels)

}  // namespace hashldl
