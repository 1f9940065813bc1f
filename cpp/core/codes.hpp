// Packed codes: bit j of a code is bit j % 64 of its word j / 64.
// The functions are static because kernels for every instruction set include this file.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hashldl {

inline constexpr size_t kMaxBits = 65536;
inline constexpr size_t kMaxRows = 4'000'000'000;

static constexpr size_t ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }
static constexpr size_t round_up(size_t a, size_t b) { return ceil_div(a, b) * b; }
static constexpr size_t words_for(size_t n_bits) { return ceil_div(n_bits, 64); }

// A word whose lowest `count` bits are set; all of them from 64 up.
static constexpr uint64_t low_bits(size_t count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

}  // namespace hashldl
