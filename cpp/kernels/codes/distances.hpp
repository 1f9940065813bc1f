// Kernels that compare one query with a run of blocks and report the rows within a limit.
#pragma once

#include "kernels/codes/planes.hpp"

namespace hashldl {

// Distances order as unsigned integers. A Jaccard distance is the bit pattern of its float.
struct Hit {
  uint32_t distance;
  uint32_t row;
};

struct BlockRun {
  const uint64_t* blocks;
  size_t n_blocks;
  size_t block_words;
  const uint64_t* mask;  // One plane a block, marking the rows that count. Null means all.
  uint32_t first_row;
};

// A kernel appends to `hits` in row order, and stops after the block in which it reaches `enough`,
// so that the caller can lower the limit. It may leave out rows that are not among the k nearest.
struct HitSink {
  Hit* hits;
  size_t count;
  size_t enough;
  size_t k;
};

// With z the number of zeros in a code, let sum = z + 2 (the code's bits at `offsets`). Those are
// the query's zeros or, `inverted`, its ones: whichever are fewer. The Hamming distance is then
// origin + sum, with every digit of the sum flipped first if inverted.
struct CodeQuery {
  const uint32_t* offsets;
  uint32_t n_offsets;
  uint32_t n_bits;
  int32_t n_count_digits;
  uint32_t n_ones;
  int32_t origin;
  bool inverted;
  uint32_t max_hamming;
  uint32_t max_jaccard_numerator;
  uint32_t max_jaccard_denominator;
};

// Kernels are compiled for sums of these widths. Rare lengths share one, which shortens the build.
inline constexpr int kSumWidths[] = {7, 8, 9, 10, 11, 13, digits_for(kMaxBits + kMaxBits / 2)};

static constexpr int sum_digits_for(size_t n_bits) {
  const int* width = kSumWidths;
  while ((n_bits + n_bits / 2) >> *width) ++width;
  return *width;
}

inline constexpr size_t kMaxSampledBlocks = 64;

struct SampledBlock {
  const uint64_t* planes;
  const uint64_t* mask;  // Null means all rows.
};

struct CodeKernels {
  // These return the number of blocks done.
  size_t (*hamming)(const CodeQuery&, const BlockRun&, HitSink&);
  size_t (*jaccard)(const CodeQuery&, const BlockRun&, HitSink&);
  // Returns the k-th least Hamming distance in the blocks, or UINT32_MAX if they have too few rows.
  uint32_t (*kth)(const CodeQuery&, const SampledBlock*, size_t n_blocks, size_t k);
};

struct DistanceKernels {
  CodeKernels (*for_sum_digits)(int width);
};
HASHLDL_KERNEL_TABLE(DistanceKernels, distance_kernels)

}  // namespace hashldl
