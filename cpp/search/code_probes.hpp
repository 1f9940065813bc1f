// Packed codes as queries, under Hamming or Jaccard distance.
#pragma once

#include "kernels/codes/distances.hpp"
#include "search/block_scanner.hpp"

namespace hashldl {

enum class CodeMetric { kHamming, kJaccard };

// `codes` must outlive the result. Padding bits are ignored.
Probes code_probes(const uint64_t* codes, size_t n_codes, size_t n_bits, CodeMetric metric);

// About what one probe spends on one block.
double block_nanoseconds(size_t n_bits, CodeMetric metric);

// The greatest distance, as the probes report it, that is within a radius.
uint32_t code_limit(double radius, CodeMetric metric, size_t n_bits);

}  // namespace hashldl
