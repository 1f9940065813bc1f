// A Jaccard distance as an integer: the fraction, in units of 2^-32. No two fractions with
// denominators up to kMaxBits are as close as that, so each has a key of its own.
// The functions are static because kernels for every instruction set include this file.
#pragma once

#include <cstdint>

namespace hashldl {

inline constexpr uint32_t kDisjointKey = UINT32_MAX - 1;  // For 1. The greatest key means no limit.

// `either` counts the bits set in either code.
static constexpr uint32_t jaccard_key(uint32_t differing, uint32_t either) {
  if (differing == either) return either ? kDisjointKey : 0;
  return uint32_t((uint64_t{differing} << 32) / either);
}

}  // namespace hashldl
