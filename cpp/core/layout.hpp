// How a block of 512 codes lies in memory. Its size is counted in planes of 512 bits.
#pragma once

#include "core/codes.hpp"

namespace hashldl {

inline constexpr size_t kBlockRows = 512;
inline constexpr size_t kPlaneWords = kBlockRows / 64;

// A mask marks rows with one plane for each block. No mask marks them all.
static constexpr size_t mask_words_for(size_t n_rows) {
  return ceil_div(n_rows, kBlockRows) * kPlaneWords;
}
static constexpr bool is_marked(const uint64_t* mask, size_t row) {
  return !mask || mask[row / 64] >> row % 64 & 1;
}

struct Layout {
  size_t (*n_planes)(size_t n_bits);

  // Writes n_rows codes to the rows from first_row on. Earlier rows stay and later ones are zeroed.
  void (*write)(const uint64_t* codes, size_t n_rows, size_t n_bits, size_t first_row,
                uint64_t* block);

  // Read back all the codes of a block, or one.
  void (*read)(const uint64_t* block, size_t n_bits, uint64_t* codes);
  void (*read_row)(const uint64_t* block, size_t n_bits, size_t row, uint64_t* code);

  // Appends the rows of `block` that `mask` marks to the n_filled rows in the blocks at `packed`.
  void (*gather)(const uint64_t* block, size_t n_planes, const uint64_t* mask, size_t n_filled,
                 uint64_t* packed);
};

}  // namespace hashldl
