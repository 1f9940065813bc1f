// Ranks candidate rows by their exact distances, from the vectors that an index keeps.
#pragma once

#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "kernels/codes/distances.hpp"
#include "kernels/vectors/measures.hpp"

namespace hashldl {

class Reranker {
 public:
  Reranker(size_t n_features, VectorMetric metric) : n_features_(n_features), metric_(metric) {}

  // The memory must outlive this.
  void add_segment(const void* vectors, Element element, size_t n_rows);

  size_t n_rows() const { return n_rows_; }
  size_t n_features() const { return n_features_; }

  // Writes the nearest k of at least k candidates, by distance and then by row.
  void rerank(const double* query, std::span<const Hit> candidates, size_t k, Workers& workers,
              double* distances, int64_t* rows) const;

 private:
  struct Segment {
    const char* vectors;
    Element element;
    size_t row_bytes;
    size_t first_row;
    const char* row(size_t number) const { return vectors + (number - first_row) * row_bytes; }
  };

  const Segment& segment_of(size_t row) const;

  size_t n_features_;
  VectorMetric metric_;
  size_t n_rows_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace hashldl
