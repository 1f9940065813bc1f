// What scanning kernels read and report.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hashldl {

// A row and its distance. Every kind of distance is held as an unsigned integer in the same order.
template <class Key>
struct Ranked {
  Key distance;
  uint32_t row;
};
using Hit = Ranked<uint32_t>;

// Map the bits of floats to unsigned integers in the same order, and back.
template <class Key>
static constexpr Key ordered_bits(Key bits) {
  constexpr int kTop = 8 * sizeof(Key) - 1;
  return bits ^ (-(bits >> kTop) | Key{1} << kTop);
}
template <class Key>
static constexpr Key float_bits(Key key) {
  constexpr int kTop = 8 * sizeof(Key) - 1;
  return key ^ (((key >> kTop) - 1) | Key{1} << kTop);
}

struct BlockRun {
  const uint64_t* blocks;
  size_t n_blocks;
  size_t block_words;
  const uint64_t* mask;  // One plane a block, marking the rows that count. Null means all.
  uint32_t first_row;
};

// A kernel appends to `hits`, and stops after the block in which it reaches `enough`, so that the
// caller can lower the limit. It may leave out rows that are not among the k nearest.
struct HitSink {
  Hit* hits;
  size_t count;
  size_t enough;
  size_t k;
};

}  // namespace hashldl
