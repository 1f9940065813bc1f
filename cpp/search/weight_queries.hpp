// Unquantised queries: a row's distance is its bias, plus the sum of weights[j] where its bit j is
// set and -weights[j] where it is not.
#pragma once

#include "kernels/vectors/lookups.hpp"
#include "search/scan.hpp"

namespace hashldl {

class WeightQueries {
 public:
  // `weights` is n_queries x n_bits, and must outlive this. `biases` ascend. With `rough`, weights
  // are rounded more coarsely where that is faster, which suits candidates for reranking.
  WeightQueries(const float* weights, size_t n_queries, size_t n_bits,
                std::span<const float, 256> biases, bool rough);

  // For a store of byte planes that holds n_bytes for each row.
  Queries queries(size_t n_bytes) const;

  // Weights are rounded to whole steps, so these are near the distances defined above.
  void distances(size_t query, std::span<const Hit> hits, double* out) const;

 private:
  class WeightProbe;

  const float* weights_;
  size_t n_queries_, n_bits_;
  Biases biases_;
  bool rough_;
};

}  // namespace hashldl
