// Metrics by the names that Python gives them.
#pragma once

#include <string>

#include "kernels/vectors/measures.hpp"

namespace hashldl {

inline VectorMetric vector_metric(const std::string& name) {
  if (name == "euclidean") return VectorMetric::kEuclidean;
  return name == "cosine" ? VectorMetric::kCosine : VectorMetric::kInnerProduct;
}

}  // namespace hashldl
