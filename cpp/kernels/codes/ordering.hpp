// Kernels that select among a few hundred hits, and sort them, by counting and without branches.
#pragma once

#include "kernels/hits.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

struct OrderingKernels {
  // Returns a hit's distance that at least k of them are within, and at most `slack` more unless
  // those tie.
  uint32_t (*find_bound)(const Hit* hits, size_t n, size_t k, size_t slack);
  // Moves the hits within the bound to the front, in their order, and returns how many those are.
  size_t (*keep_within)(Hit* hits, size_t n, uint32_t bound);
  // Sorts the hits, if they are few enough for this level, and returns whether it did.
  bool (*sort_few)(Hit* hits, size_t n);
};
HASHLDL_KERNEL_TABLE(OrderingKernels, ordering_kernels)

}  // namespace hashldl
