// Finds the pairs within a small Hamming radius without comparing most of them.
//
// Take a block of bits. Two codes either agree on it, and then share a bucket, or they differ, and
// then have one difference fewer to spend on the later bits. Both cases are the same problem again
// on those bits. Each picks its block by the number of its codes, so crowded buckets are divided
// further, and compares them all once that is cheaper.
#pragma once

#include "duplicates/space.hpp"

namespace hashldl {

// With `b`, it finds what Space::cross() does, and otherwise the pairs among `a`. Keys are Hamming
// distances.
void join_by_pigeonholes(Space& space, const uint64_t* codes, size_t n_bits, uint32_t radius,
                         RowList a, const RowList* b, const PairSink& sink);

// The nanoseconds that the bit-sliced scan takes to compare that many pairs, if few are close.
double scan_cost(double n_queries, double n_pairs, size_t n_bits);

}  // namespace hashldl
