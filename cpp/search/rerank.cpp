#include "search/rerank.hpp"

#include <algorithm>
#include <cmath>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

constexpr size_t kBytesAhead = 8192;
constexpr size_t kRowsBetweenChecks = 4096;

}  // namespace

void Reranker::add_segment(const void* vectors, Element element, size_t n_rows) {
  const size_t element_bytes = size_t{1} << static_cast<int>(element);
  segments_.push_back(
      {static_cast<const char*>(vectors), element, element_bytes * n_features_, n_rows_});
  n_rows_ += n_rows;
}

const Reranker::Segment& Reranker::segment_of(size_t row) const {
  return std::partition_point(segments_.begin(), segments_.end(),
                              [&](const Segment& s) { return s.first_row <= row; })[-1];
}

void Reranker::rerank(const double* query, std::span<const Hit> candidates, size_t k,
                      Workers& workers, double* distances, int64_t* rows) const {
  const MeasureKernels& kernels = measure_kernels();
  std::vector<std::pair<double, uint32_t>> measured(candidates.size());
  size_t fetched = 0;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (i % kRowsBetweenChecks == kRowsBetweenChecks - 1) workers.check_cancelled();
    const Segment& segment = segment_of(candidates[i].row);
    for (const size_t end = std::min(i + 2 + kBytesAhead / segment.row_bytes, candidates.size());
         fetched < end; ++fetched) {
      const Segment& later = segment_of(candidates[fetched].row);
      prefetch_bytes(later.row(candidates[fetched].row), std::min(later.row_bytes, kBytesAhead));
    }
    const Measure measure = kernels.measure(metric_, segment.element);
    const double distance = measure(query, segment.row(candidates[i].row), n_features_);
    // Only a damaged file gives NaN, but sorting it could leave the array.
    measured[i] = {std::isnan(distance) ? INFINITY : distance, candidates[i].row};
  }
  std::partial_sort(measured.begin(), measured.begin() + k, measured.end());
  for (size_t i = 0; i < k; ++i) {
    distances[i] =
        metric_ == VectorMetric::kEuclidean ? std::sqrt(measured[i].first) : measured[i].first;
    rows[i] = measured[i].second;
  }
}

}  // namespace hashldl
