// Exact nearest neighbours among plain vectors.
#pragma once

#include <cstdint>

#include "core/parallel.hpp"
#include "kernels/vectors/measures.hpp"
#include "kernels/vectors/rows.hpp"

namespace hashldl {

// With more, the error of rounding a vector could overflow its products.
inline constexpr size_t kMaxScreenedFeatures = 1 << 24;

// Writes each query's k nearest rows, by float64 distance and then by row, with their distances as
// a Measure gives them. For cosine, queries are of length 1 or 0. k is from 1 to the number of
// rows. Returns whether all distances were finite; the others count as infinitely far.
bool find_nearest(const Rows& base, const Rows& queries, size_t n_features, VectorMetric metric,
                  size_t k, Workers& workers, double* distances, int64_t* rows);

}  // namespace hashldl
