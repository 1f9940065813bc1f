#include "kernels/train/graph.hpp"

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// Rows taken together share each load of the direction and of the sum.
constexpr size_t kRowsAtOnce = 8;

HASHLDL_INLINE Floats widen(const float* values) { return Floats::Map(values); }

HASHLDL_INLINE Floats widen(const int8_t* values) { return floats_of_bytes(values); }

// The second loop finds its rows in the first-level cache, so memory is read once.
template <size_t N, class Value>
HASHLDL_INLINE size_t add_signed(const Value* rows, const float* scales, size_t width,
                                 const float* direction, float threshold, float* sum) {
  Floats products[N];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N; ++i) products[i].setZero();
  for (size_t j = 0; j < width; j += kFloats) {
    const Floats part = Floats::Map(direction + j);
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) products[i] += part * widen(rows + i * width + j);
  }
  static constexpr float kSigns[] = {-1, 1};
  float factors[N];
  size_t n_positive = 0;
  HASHLDL_UNROLL
  for (size_t i = 0; i < N; ++i) {
    const bool positive = products[i].sum() * scales[i] > threshold;
    factors[i] = kSigns[positive] * scales[i];
    n_positive += positive;
  }
  const uintptr_t ahead = reinterpret_cast<uintptr_t>(rows) + 2 * N * width * sizeof(Value);
  for (size_t j = 0; j < width; j += kFloats) {
    for (size_t byte = 0; byte < N * kFloats * sizeof(Value); byte += 64) {
      prefetch(reinterpret_cast<const void*>(ahead + N * j * sizeof(Value) + byte));
    }
    Floats total = Floats::Map(sum + j);
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) total += factors[i] * widen(rows + i * width + j);
    Floats::Map(sum + j) = total;
  }
  return n_positive;
}

size_t signed_sum(const ScaledRows& rows, size_t begin, size_t end, const float* direction,
                  float threshold, float* sum) {
  const auto run = [&](const auto* values) {
    const size_t width = rows.width;
    size_t n_positive = 0, i = begin;
    for (; i + kRowsAtOnce <= end; i += kRowsAtOnce) {
      n_positive += add_signed<kRowsAtOnce>(values + i * width, rows.scales + i, width, direction,
                                            threshold, sum);
    }
    for (; i < end; ++i) {
      n_positive +=
          add_signed<1>(values + i * width, rows.scales + i, width, direction, threshold, sum);
    }
    return n_positive;
  };
  return rows.is_float ? run(static_cast<const float*>(rows.values))
                       : run(static_cast<const int8_t*>(rows.values));
}

// The signs of `count` scores of one row, from bit `first` on.
HASHLDL_INLINE uint64_t sign_word(const AnchorLinks& links, size_t row, const GraphScores& scores,
                                  size_t first, size_t count) {
  float total[64] = {};
  if (scores.of_rows) {
    for (size_t j = 0; j < count; ++j) total[j] = scores.of_rows[row * scores.n_bits + first + j];
  }
  for (size_t k = row * links.per_row; k < (row + 1) * links.per_row; ++k) {
    const float* anchor = scores.of_anchors + size_t(links.anchors[k]) * scores.n_bits + first;
    for (size_t j = 0; j < count; ++j) total[j] += links.weights[k] * anchor[j];
  }
  uint64_t word = 0;
  for (size_t j = 0; j < 64; j += kFloats) word |= uint64_t{positive_bits(total + j)} << j;
  return word;
}

size_t update_codes(const AnchorLinks& links, size_t begin, size_t end, const GraphScores& scores,
                    uint64_t* codes, double* sums) {
  const size_t n_bits = scores.n_bits;
  size_t n_flips = 0;
  codes += begin * words_for(n_bits);
  for (size_t row = begin; row < end; ++row) {
    for (size_t first = 0; first < n_bits; first += 64, ++codes) {
      // Constant counts let the compiler keep the scores in registers.
      const size_t left = n_bits - first;
      const uint64_t word = left >= 64   ? sign_word(links, row, scores, first, 64)
                            : left == 32 ? sign_word(links, row, scores, first, 32)
                                         : sign_word(links, row, scores, first, left);
      uint64_t flipped = (*codes ^ word) & low_bits(left);
      *codes = word;
      n_flips += count_bits(flipped);
      for (; sums && flipped; flipped &= flipped - 1) {
        const unsigned bit = lowest_bit(flipped);
        const double sign = 2 * double(word >> bit & 1) - 1;
        for (size_t k = row * links.per_row; k < (row + 1) * links.per_row; ++k) {
          sums[size_t(links.anchors[k]) * n_bits + first + bit] += sign * links.weights[k];
        }
      }
    }
  }
  return n_flips;
}

}  // namespace

const GraphKernels graph_kernels{signed_sum, update_codes};

}  // namespace hashldl::HASHLDL_LEVEL
