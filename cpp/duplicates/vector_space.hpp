// Vectors as a Space.
#pragma once

#include <optional>

#include "duplicates/space.hpp"
#include "index/vector_store.hpp"

namespace hashldl {

// A short vector for each row. Those of a close pair are at most `reach` apart, by Euclidean
// distance, so screening them rules out most pairs at a fraction of the cost.
struct Sketches {
  VectorStore points;
  double reach;
};

// The store and the sketches' memory must outlive the result.
std::unique_ptr<Space> vector_space(const VectorStore& store, VectorMetric metric, double radius,
                                    std::optional<Sketches> sketches, Workers& workers);

}  // namespace hashldl
