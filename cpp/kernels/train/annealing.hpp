// Kernels that look for the signs b that minimise bᵀGb - 2 bᵀt. For G = WWᵀ and t = Wx, those are
// the signs whose reconstruction bW is nearest to x.
#pragma once

#include "kernels/train/projection.hpp"

namespace hashldl {

// Lengths are padded with zeros to a multiple of this, which suits every level's patches.
inline constexpr size_t kSignPadding = 48;
inline constexpr size_t kMaxSigns = 4096;
inline constexpr size_t kWalks = 4;

struct Couplings {
  size_t n_bits;
  size_t stride;
  const float* between;  // G without its diagonal, stride x stride.
  const float* own;      // The diagonal.
};

struct AnnealingKernels {
  // Given signs of 0 and fields of t, hardens soft signs over n_sweeps. A field is t less the pull
  // of the other signs. A panel is kPanelBits problems side by side (stride x kPanelBits), each of
  // which ends exactly as it would alone in a row.
  void (*anneal_panel)(const Couplings&, size_t n_sweeps, float* signs, float* fields);
  void (*anneal_row)(const Couplings&, size_t n_sweeps, float* signs, float* fields);
  // For up to kWalks problems, a row each: takes n_steps of tabu search, and leaves in `fields`
  // values whose signs are the best found. `signs` is spoiled.
  void (*search)(const Couplings&, size_t count, size_t n_steps, float* signs, float* fields);
  // Adds up the values, negating those whose field is negative. No field is 0.
  float (*signed_sum)(const float* values, const float* fields, size_t n);
  // Sets bit j where field j is positive, in whole bytes.
  void (*pack_signs)(const float* fields, size_t n, uint8_t* code);
};

HASHLDL_KERNEL_TABLE(AnnealingKernels, annealing_kernels)

}  // namespace hashldl
