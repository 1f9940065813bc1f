// The layout in which codes are compared with codes.
//
// A block holds 512 codes as planes of 512 bits. Plane j has bit j of every code. After those come
// the binary digits of each code's number of zero bits, and last a plane of zeros that pads sums.
#pragma once

#include "core/layout.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

// From this many rows in one block, transposing it beats moving their bits one by one.
inline constexpr size_t kRowsWorthTransposing = 12;

static constexpr int digits_for(size_t largest) {
  int digits = 0;
  while (largest >> digits) ++digits;
  return digits;
}

static constexpr size_t planes_for(size_t n_bits) { return n_bits + digits_for(n_bits) + 1; }

HASHLDL_KERNEL_TABLE(Layout, bit_planes)

}  // namespace hashldl
