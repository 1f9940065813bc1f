// The innermost step of a matrix product.
#pragma once

#include "kernels/train/projection.hpp"
#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {

// Rows times two registers of running sums, and their operands, fill the register file.
inline constexpr size_t kProductRows = kRegisters == 32 ? 8 : 6;

// N rows by 2 kFloats columns of a product. The whole depth stays in registers; Eigen's general
// product would pack the same operands again for every tile.
template <size_t N>
struct Patch {
  HASHLDL_INLINE Patch() {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) left[i].setZero(), right[i].setZero();
  }

  // Adds the outer product of N values, `step` apart, with a row of weights.
  HASHLDL_INLINE void add(const float* values, size_t step, const float* weights) {
    const Floats left_weights = Floats::Map(weights),
                 right_weights = Floats::Map(weights + kFloats);
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      const float value = values[i * step];
      left[i] += value * left_weights;
      right[i] += value * right_weights;
    }
  }

  Floats left[N], right[N];
};

// Multiplies N rows by 2 kFloats columns of a panel, into a panel of scores.
template <size_t N = kProductRows>
void multiply_patch(const float* rows, size_t stride, size_t width, const float* weights,
                    float* scores, const char* ahead, size_t ahead_step) {
  Patch<N> patch;
  for (size_t j = 0; j < width; ++j, weights += kPanelBits, ahead += ahead_step) {
    prefetch(ahead);
    patch.add(rows + j, stride, weights);
  }
  HASHLDL_UNROLL
  for (size_t i = 0; i < N; ++i) {
    Floats::Map(scores + i * kPanelBits) = patch.left[i];
    Floats::Map(scores + i * kPanelBits + kFloats) = patch.right[i];
  }
}

}  // namespace hashldl::HASHLDL_LEVEL
