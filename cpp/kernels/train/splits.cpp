#include "kernels/train/splits.hpp"

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

using Lanes = Eigen::Array<float, kCuts, 1>;
using Four = Eigen::Array<float, 4, 1>;
using Eight = Eigen::Array<float, 8, 1>;

template <size_t Count>
void sum_some_below(const uint8_t* bins, size_t stride, const uint8_t* cuts, const uint32_t* rows,
                    size_t n_rows, const float* values, size_t n_values, float* sums) {
  constexpr size_t kParts = kCuts / kFloats, kRowsAhead = 16;
  Floats totals[Count][kParts], limits[kParts];
  HASHLDL_UNROLL
  for (size_t i = 0; i < Count * kParts; ++i) totals[i / kParts][i % kParts].setZero();
  HASHLDL_UNROLL
  for (size_t part = 0; part < kParts; ++part)
    limits[part] = floats_of_bytes(cuts + part * kFloats) + 1;
  for (size_t i = 0; i < n_rows; ++i) {
    prefetch(bins + rows[smaller(i + kRowsAhead, n_rows - 1)] * stride);
    const uint8_t* row = bins + rows[i] * stride;
    const float* own = values + rows[i] * n_values;
    HASHLDL_UNROLL
    for (size_t part = 0; part < kParts; ++part) {
      const Floats below =
          (limits[part] - floats_of_bytes(row + part * kFloats)).max(0.0f).min(1.0f);
      HASHLDL_UNROLL
      for (size_t k = 0; k < Count; ++k) totals[k][part] += below * own[k];
    }
  }
  HASHLDL_UNROLL
  for (size_t i = 0; i < Count * kParts; ++i)
    Floats::Map(sums + i * kFloats) = totals[i / kParts][i % kParts];
}

void sum_below(const uint8_t* bins, size_t stride, const uint8_t* cuts, const uint32_t* rows,
               size_t n_rows, const float* values, size_t n_values, float* sums) {
  for (size_t k = 0; k < n_values;) {
    const bool is_wide = kFloats >= 16 && k + 8 <= n_values;
    (is_wide ? sum_some_below<8> : sum_some_below<4>)(bins, stride, cuts, rows, n_rows, values + k,
                                                      n_values, sums + k * kCuts);
    k += is_wide ? 8 : 4;
  }
}

template <class Block>
void add_blocks(BinnedEntries entries, const uint32_t* rows, size_t n_rows, const float* slopes,
                size_t size, float* histogram, float* total) {
  for (size_t at = 0; at < size; at += Block::SizeAtCompileTime) {
    Block sum = Block::Zero();
    for (size_t i = 0; i < n_rows; ++i) {
      const Block own = Block::Map(slopes + rows[i] * size + at);
      const uint32_t* end = entries.slots + entries.starts[rows[i] + 1];
      for (const uint32_t* slot = entries.slots + entries.starts[rows[i]]; slot < end; ++slot) {
        Block::Map(histogram + *slot * size + at) += own;
      }
      sum += own;
    }
    Block::Map(total + at) += sum;
  }
}

void add_rows(BinnedEntries entries, const uint32_t* rows, size_t n_rows, const float* slopes,
              size_t width, float* histogram, float* total) {
  (width % 8 ? add_blocks<Eight> : add_blocks<Lanes>)(entries, rows, n_rows, slopes, 2 * width,
                                                      histogram, total);
}

Cut best_cut(const float* bins, size_t n_bins, size_t usual, const float* total, size_t width,
             float ridge, float min_weight, float* side) {
  const size_t size = 2 * width, weight = size - 1;
  Cut best{0, 0};
  // Sums run from each end toward the usual bin, which is always on the other side.
  const auto take = [&](size_t bin, size_t cut) {
    const float* own = bins + bin * size;
    if (own[weight] < 1e-3f) return;
    Four scores = Four::Zero();
    for (size_t k = 0; k < width; k += 4) {
      const Four g = Four::Map(side + k) + Four::Map(own + k);
      const Four h = Four::Map(side + width + k) + Four::Map(own + width + k);
      Four::Map(side + k) = g;
      Four::Map(side + width + k) = h;
      const Four rest = Four::Map(total + k) - g, rest_h = Four::Map(total + width + k) - h;
      scores += g.square() / (h.abs() + ridge) + rest.square() / (rest_h.abs() + ridge);
    }
    const float score = scores.sum();
    const bool is_allowed =
        side[weight] >= min_weight && total[weight] - side[weight] >= min_weight;
    if (score > best.gain && is_allowed) best = {score, uint32_t(cut)};
  };
  for (size_t k = 0; k < size; ++k) side[k] = 0;
  for (size_t bin = 0; bin < usual; ++bin) take(bin, bin);
  for (size_t k = 0; k < size; ++k) side[k] = 0;
  for (size_t bin = n_bins - 1; bin > usual; --bin) take(bin, bin - 1);
  return best;
}

}  // namespace

const SplitKernels split_kernels{sum_below, add_rows, best_cut};

}  // namespace hashldl::HASHLDL_LEVEL
