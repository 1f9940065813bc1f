// Exact distances from a float64 query to stored vectors. Fetching a vector takes longer than
// measuring it, so the arithmetic might as well be in float64.
#pragma once

#include <cstddef>

#include "simd/dispatch.hpp"

namespace hashldl {

// For cosine, the query has unit length, and a zero vector is 1 from all others. The inner product
// is negated, so that less is nearer.
enum class VectorMetric { kEuclidean, kCosine, kInnerProduct };
enum class Element { kUint8, kFloat16, kFloat32, kFloat64 };

// Euclidean distances are returned squared.
using Measure = double (*)(const double* query, const void* vector, size_t n_features);

struct MeasureKernels {
  Measure (*measure)(VectorMetric, Element);
  void (*widen)(const void* vector, Element, size_t n_features, double* out);
};

HASHLDL_KERNEL_TABLE(MeasureKernels, measure_kernels)

}  // namespace hashldl
