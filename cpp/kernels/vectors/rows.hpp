// Rows of features as they lie in a caller's array.
#pragma once

#include <cstddef>

#include "simd/dispatch.hpp"

namespace hashldl {

// Float32 or float64 features, and optionally each row's label distribution.
struct Rows {
  const void* features;
  bool is_double;
  const double* labels;
  size_t n_rows;
  // In Fortran order, which DataFrames have, the values from one column to the next. Other kernels
  // take only C order, where it is 0.
  size_t column_step = 0;
};

// Returns visit(values), for a float or double pointer to the features from `offset` on. It is
// static so that each level's kernels keep their own copy.
template <class Visit>
static auto with_features(const Rows& rows, size_t offset, const Visit& visit) {
  if (rows.is_double) return visit(static_cast<const double*>(rows.features) + offset);
  return visit(static_cast<const float*>(rows.features) + offset);
}

struct RowKernels {
  // Copies `count` Fortran-ordered rows to C order.
  void (*to_c_order)(const Rows& rows, size_t first, size_t count, size_t n_features, void* out);
  // Adds the rows, in order, to `sum`.
  void (*add_up)(const double* const* rows, size_t count, size_t width, double* sum);
};
HASHLDL_KERNEL_TABLE(RowKernels, row_kernels)

}  // namespace hashldl
