// Takes many rows through a small tree at once: every split is put to every row, a byte each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/dispatch.hpp"

namespace hashldl {

inline constexpr size_t kSweptRows = 256;

// The rows in the slot `from` whose rank is above `cut` move to the slot `to`. The others keep
// their slot, so a tree needs as many slots as it has leaves.
struct SweptSplit {
  uint32_t first_rank;
  int8_t cut, from, to;
};

struct SweepKernels {
  // Starts kSweptRows rows in slot 0, and writes the slots where they end. Unless `parts` is null,
  // it writes only those of the rows that lie in the given part.
  void (*sweep)(const SweptSplit* splits, size_t n_splits, const int8_t* ranks,
                const uint8_t* parts, uint8_t part, uint8_t* slots);
};
HASHLDL_KERNEL_TABLE(SweepKernels, sweep_kernels)

}  // namespace hashldl
