#include "kernels/train/projection.hpp"

#include <math.h>

#include "kernels/train/product.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// Sums are updated this many registers wide, so that those columns of a tile stay in cache.
constexpr int kSumRegisters = 8;
// Below this distance from the mean, a label distribution's direction is rounding error.
constexpr float kNegligibleNorm = 1e-12f;

template <class Scalar>
void summarise_as(const Scalar* __restrict row, size_t count, size_t n_features,
                  double* __restrict sum, double* __restrict minimum, double* __restrict maximum) {
  for (size_t i = 0; i < count; ++i, row += n_features) {
    for (size_t j = 0; j < n_features; ++j) {
      const double value = row[j];
      sum[j] += value;
      minimum[j] = value < minimum[j] ? value : minimum[j];
      maximum[j] = value > maximum[j] ? value : maximum[j];
    }
  }
}

void summarise(const Rows& rows, size_t n_features, double* sum, double* minimum, double* maximum) {
  with_features(rows, 0, [&](const auto* row) {
    summarise_as(row, rows.n_rows, n_features, sum, minimum, maximum);
  });
}

template <class Scalar>
void centre(const Scalar* __restrict row, const Expansion& expansion, float* __restrict out) {
  const double *mean = expansion.mean, *scale = expansion.scale;
  for (size_t j = 0; j < expansion.n_features; ++j) out[j] = float((row[j] - mean[j]) * scale[j]);
}

void expand_labels(const double* __restrict labels, const Expansion& expansion,
                   float* __restrict offset, float* __restrict direction) {
  const size_t c = expansion.n_labels;
  for (size_t j = 0; j < c; ++j) offset[j] = float(labels[j] - expansion.label_mean[j]);
  const float square = ConstSpan<float>(offset, c).square().sum();
  const float per_norm = square > kNegligibleNorm * kNegligibleNorm ? 1 / sqrtf(square) : 0;
  for (size_t j = 0; j < c; ++j) direction[j] = offset[j] * per_norm;
}

void expand(const Rows& rows, const Expansion& expansion, size_t stride, float* tile) {
  const size_t m = expansion.n_features, c = expansion.n_labels;
  for (size_t row = 0; row < rows.n_rows; ++row, tile += stride) {
    with_features(rows, row * m, [&](const auto* features) { centre(features, expansion, tile); });
    tile[m] = 1;
    if (c) expand_labels(rows.labels + row * c, expansion, tile + m + 1, tile + m + 1 + c);
  }
}

void multiply(const float* tile, size_t count, size_t width, const float* panel, float* scores,
              Ahead ahead) {
  const size_t stride = tile_stride(width);
  const size_t n_patches = ceil_div(count, kProductRows) * kPanelBits / (2 * kFloats);
  const size_t ahead_step = ceil_div(ahead.bytes, n_patches * width);
  for (size_t row = 0; row < count; row += kProductRows) {
    for (size_t bit = 0; bit < kPanelBits; bit += 2 * kFloats) {
      const auto patch = count == 1 ? multiply_patch<1> : multiply_patch<kProductRows>;
      patch(tile + row * stride, stride, width, panel + bit, scores + row * kPanelBits + bit,
            ahead.start, ahead_step);
      ahead.start += ahead_step * width;
    }
  }
}

bool sign(const float* scores, size_t count, uint32_t* signs) {
  Floats zero_if_finite = Floats::Zero();
  for (size_t row = 0; row < count; ++row) {
    signs[row] = 0;
    for (size_t bit = 0; bit < kPanelBits; bit += kFloats, scores += kFloats) {
      signs[row] |= positive_bits(scores) << bit;
      zero_if_finite += 0.0f * Floats::Map(scores);
    }
  }
  return zero_if_finite.sum() == 0;
}

void add_gram(const float* tile, size_t count, size_t width, float* gram, Ahead ahead) {
  const size_t stride = tile_stride(width), out_stride = gram_stride(width);
  const size_t n_patches = 1 + width * width / (4 * kFloats * kProductRows);
  const size_t ahead_step = ahead.bytes / (n_patches * count);
  for (size_t column = 0; column < width; column += 2 * kFloats) {
    for (size_t first = 0; first < smaller(width, column + 2 * kFloats); first += kProductRows) {
      Patch<kProductRows> patch;
      for (size_t row = 0; row < count; ++row, ahead.start += ahead_step) {
        prefetch(ahead.start);
        patch.add(tile + row * stride + first, 1, tile + row * stride + column);
      }
      HASHLDL_UNROLL
      for (size_t i = 0; i < kProductRows; ++i) {
        Floats::Map(gram + (first + i) * out_stride + column) += patch.left[i];
        Floats::Map(gram + (first + i) * out_stride + column + kFloats) += patch.right[i];
      }
    }
  }
}

// Adds the `flipped` rows that are `on` to n_registers of `sum`, and subtracts the others.
template <int N = kSumRegisters>
void add_rows(const float* tile, size_t stride, uint64_t flipped, uint64_t on, size_t n_registers,
              float* sum) {
  if constexpr (N > 1) {
    if (n_registers < N) return add_rows<N - 1>(tile, stride, flipped, on, n_registers, sum);
  }
  static constexpr float kSigns[] = {-1, 1};
  Floats total[N];
  HASHLDL_UNROLL
  for (int i = 0; i < N; ++i) total[i].setZero();
  for (; flipped; flipped &= flipped - 1) {
    const unsigned row = lowest_bit(flipped);
    const float sign = kSigns[on >> row & 1];
    HASHLDL_UNROLL
    for (int i = 0; i < N; ++i) total[i] += sign * Floats::Map(tile + row * stride + i * kFloats);
  }
  HASHLDL_UNROLL
  for (int i = 0; i < N; ++i) Floats::Map(sum + i * kFloats) += total[i];
}

size_t update_sums(const float* tile, size_t stride, const uint64_t (&before)[kTileRows],
                   const uint64_t (&after)[kTileRows], float* sums) {
  uint64_t flipped[kTileRows], on[kTileRows];
  size_t n_flips = 0;
  for (size_t row = 0; row < kTileRows; ++row) {
    flipped[row] = before[row] ^ after[row];
    on[row] = after[row];
    n_flips += count_bits(flipped[row]);
  }
  transpose(flipped);
  transpose(on);
  for (size_t column = 0; column < stride; column += kSumRegisters * kFloats) {
    for (size_t bit = 0; bit < 64; ++bit) {
      if (!flipped[bit]) continue;
      add_rows(tile + column, stride, flipped[bit], on[bit], (stride - column) / kFloats,
               sums + bit * stride + column);
    }
  }
  return n_flips;
}

}  // namespace

const ProjectionKernels projection_kernels{summarise, expand,   multiply,
                                           sign,      add_gram, update_sums};

}  // namespace hashldl::HASHLDL_LEVEL
