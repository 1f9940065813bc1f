// Unquantised queries: a row's distance is its bias, plus the sum of weights[j] where its bit j is
// set and -weights[j] where it is not.
#pragma once

#include "kernels/vectors/lookups.hpp"
#include "search/block_scanner.hpp"
#include "search/vector_scanner.hpp"

namespace hashldl {

class WeightQueries {
 public:
  // `weights` is n_queries x n_bits, and must outlive this. `biases` ascend, and few rows have one
  // above `usual_bias`. With `rough`, weights are rounded more coarsely where that is faster, which
  // suits candidates for reranking.
  WeightQueries(const float* weights, size_t n_queries, size_t n_bits,
                std::span<const float, 256> biases, float usual_bias, bool rough);

  size_t size() const { return n_queries_; }

  // The store holds byte planes. Weights are rounded to whole steps, so the distances are near
  // those defined above.
  void search(const BlockStore& store, const uint64_t* mask, size_t k, Workers& workers,
              const Deliver<uint64_t>& deliver) const;
  // Measures the best `depth` rows exactly, and delivers the nearest k.
  void search(const BlockStore& store, const uint64_t* mask, size_t k, size_t depth,
              const VectorQueries& exact, Workers& workers, const Deliver<uint64_t>& deliver) const;

 private:
  class WeightProbe;

  Probes probes(size_t n_bytes) const;

  const float* weights_;
  size_t n_queries_, n_bits_;
  Biases biases_;
  bool rough_;
};

}  // namespace hashldl
