// Measures vectors exactly: all of them, or a query's candidates.
#pragma once

#include <bit>

#include "index/vector_store.hpp"
#include "search/driver.hpp"

namespace hashldl {

// With more, the error of rounding a vector could overflow its products.
inline constexpr size_t kMaxScreenedFeatures = 1 << 24;

// A row at a float64 distance, as a Measure gives it. Adding 0 makes -0 tie with 0.
using Neighbour = Ranked<uint64_t>;
inline uint64_t key_of(double distance) {
  return ordered_bits(std::bit_cast<uint64_t>(distance + 0.0));
}
inline double distance_of(uint64_t key) { return std::bit_cast<double>(float_bits(key)); }

// Queries against a base. For cosine, queries are of length 1 or 0.
class VectorQueries {
 public:
  VectorQueries(const VectorStore& base, const VectorStore& queries, VectorMetric metric);

  const VectorStore& base;
  const VectorStore& queries;
  VectorMetric metric;
  // Cleared by any distance that is NaN or infinite. Such a row counts as infinitely far.
  mutable std::atomic<bool> finite{true};

  Neighbour measure(const double* query, const void* vector, Element element, uint32_t row) const;
  // Calls take(neighbour) for each candidate in turn.
  template <class Take>
  void rerank(const double* query, std::span<const Hit> candidates, Workers& workers,
              const Take& take) const {
    constexpr size_t kBytesAhead = 8192;
    for (size_t i = 0, fetched = 0; i < candidates.size(); ++i) {
      if ((i + 1) % kBlockRows == 0) workers.check_cancelled();
      const uint32_t row = candidates[i].row;
      const VectorStore::Segment& segment = base.segment_of(row);
      const size_t bytes = std::min(base.row_bytes(segment.element), kBytesAhead);
      for (; fetched < std::min(i + 2 + kBytesAhead / bytes, candidates.size()); ++fetched) {
        const uint32_t later = candidates[fetched].row;
        prefetch_bytes(base.vector(base.segment_of(later), later), bytes);
      }
      take(measure(query, base.vector(segment, row), segment.element, row));
    }
  }
  // Only the `count` rows that the mask marks. This and the mask must outlive the result.
  Scanner<uint64_t> scanner(const uint64_t* mask, size_t count) const;

 private:
  Measure measures_[4];  // For each Element.
};

}  // namespace hashldl
