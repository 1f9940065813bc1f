// Kernels that score codes against a weight for each bit, by looking fields of bits up in tables
// held in registers. The last byte of a stored row names its bias, and may also hold the end of its
// code.
#pragma once

#include "core/layout.hpp"
#include "kernels/hits.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

// Bits go in groups whose costs add up within one byte. Every level cuts a group into fields that
// suit its lookup instruction, and arrives at the same sums.
inline constexpr size_t kGroupBits = 12;
inline constexpr size_t kTermTableBytes = 128;
inline constexpr int kCoarseShift = 4;
inline constexpr float kNoLimit = 3.4e38f;

// What each value of a bias byte stands for, exactly and as a 16-bit bound: for every level,
// lowest + bounds[level] * unit is at most exact[level].
struct Biases {
  float exact[256];
  uint16_t bounds[256];
  float lowest;
  float unit;
};

// A row's distance is its bias, plus `step` times the sum of the terms. Each term reads one group,
// and the first n_coarse count 2^kCoarseShift times. The sum must fit in 16 bits.
struct LookupQuery {
  const uint32_t* groups;
  const uint8_t* tables;
  uint32_t n_coarse;
  uint32_t n_terms;
  float step;
  float limit;
  const Biases* biases;
  // Rows are first screened in 16 bits, by sum + bound * bound_factor / 65536 <= sum_limit.
  uint16_t bound_factor;
  uint16_t sum_limit;
};

struct LookupKernels {
  size_t (*unpacked_words)(size_t n_bits);

  // Gives each field of a block of byte planes a byte of its own, and each row its bias bound.
  void (*unpack)(const uint64_t* block, size_t n_bits, size_t n_bytes, const Biases& biases,
                 uint64_t* unpacked);

  // Bit i costs costs[i] where it equals bit i of `costly`, and otherwise nothing.
  void (*fill_tables)(const uint8_t (&costs)[kGroupBits], unsigned costly, uint8_t* tables);

  // Scans unpacked blocks, and returns the number done.
  size_t (*scan)(const LookupQuery&, const BlockRun&, HitSink&);
};

HASHLDL_KERNEL_TABLE(LookupKernels, lookup_kernels)

}  // namespace hashldl
