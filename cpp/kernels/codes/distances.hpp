// Kernels that compare one query with a run of blocks and report the rows within a limit.
#pragma once

#include "kernels/codes/planes.hpp"
#include "kernels/hits.hpp"

namespace hashldl {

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
  // These return the number of blocks done. A Jaccard distance is a jaccard_key(). A sink
  // without `hits` only counts.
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
