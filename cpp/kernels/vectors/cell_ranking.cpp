#include "kernels/vectors/cell_ranking.hpp"

#include <float.h>
#include <math.h>

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

using Ints = Eigen::Array<int32_t, kFloats, 1>;

void to_frame(const double* values, double factor, const double* mean, double scale, size_t n,
              float* out) {
  using Doubles = ConstSpan<double>;
  Eigen::ArrayXf::Map(out, n) = ((Doubles(values, n) * factor - Doubles(mean, n)) * scale)
                                    .min(kLargestInFrame)
                                    .max(-kLargestInFrame)
                                    .cast<float>();
}

float squared_distance(const float* a, const float* b, size_t width) {
  Floats sums = Floats::Zero();
  for (size_t j = 0; j < width; j += kFloats)
    sums += (Floats::Map(a + j) - Floats::Map(b + j)).square();
  return sums.sum();
}

template <bool ByDistance, size_t N, size_t Registers>
HASHLDL_INLINE void compare_patch(const Comparison& job, size_t first, const float* panel,
                                  size_t n_features, size_t column) {
  const float* vectors = job.vectors + first * job.width;
  Floats sums[N][Registers];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) sums[i / Registers][i % Registers].setZero();
  for (size_t j = 0; j < n_features; ++j, panel += kPanelColumns) {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      HASHLDL_UNROLL
      for (size_t r = 0; r < Registers; ++r) {
        const Floats values = Floats::Map(panel + r * kFloats);
        if constexpr (ByDistance) {
          const Floats offset = values - vectors[i * job.width + j];
          sums[i][r] += offset * offset;
        } else {
          sums[i][r] += values * vectors[i * job.width + j];
        }
      }
    }
  }
  float* out = job.out + first * job.stride + column;
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) {
    Floats::Map(out + i / Registers * job.stride + i % Registers * kFloats) =
        sums[i / Registers][i % Registers];
  }
}

template <bool ByDistance>
void compare(const Comparison& comparison, const FloatPanels& panels) {
  constexpr size_t kVectors = kRegisters == 32 ? 8 : ByDistance ? 5 : 6;
  const Comparison job = comparison;
  const size_t n = panels.n_features;
  for (size_t first = 0; first < panels.n_columns; first += kPanelColumns) {
    const float* panel = panels.values + first * n;
    if (job.count == 1) {
      compare_patch<ByDistance, 1, kPanelColumns / kFloats>(job, 0, panel, n, first);
      continue;
    }
    for (size_t column = 0; column < kPanelColumns; column += 2 * kFloats) {
      for (size_t i = 0; i < job.count; i += kVectors)
        compare_patch<ByDistance, kVectors, 2>(job, i, panel + column, n, first + column);
    }
  }
}

// A register of 32-bit sums. To each, add_products() adds the products of four bytes of a column
// with four of a vector.
#if defined(HASHLDL_IS_AVX512)
using Sums = __m512i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm512_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  // With the intrinsic, GCC 12 copies every sum twice a step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(columns), "v"(vector));
}
#elif defined(HASHLDL_IS_AVX2)
using Sums = __m256i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm256_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  const Sums pairs = _mm256_maddubs_epi16(columns, vector);
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}
#elif defined(HASHLDL_IS_NEON)
using Sums = int32x4_t;
HASHLDL_INLINE Sums repeat(int32_t value) { return vdupq_n_s32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  const int8x16_t x = vreinterpretq_s8_s32(columns), y = vreinterpretq_s8_s32(vector);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
  sums = vpadalq_s16(sums, pairs);
}
#else
struct Sums {
  int32_t lanes[kFloats];
};
HASHLDL_INLINE Sums repeat(int32_t value) { return {value, value, value, value}; }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  int8_t x[sizeof(Sums)], y[sizeof(Sums)];
  std::memcpy(x, &columns, sizeof x), std::memcpy(y, &vector, sizeof y);
  for (size_t i = 0; i < sizeof x; ++i) sums.lanes[i / 4] += x[i] * y[i];
}
#endif

// Its result for a column is square + (the column's square, if it counts) + unit * step * product.
struct Rounded {
  float square, unit;
  int32_t start;  // Of a product's sum, which takes the columns' zero out again.
};

HASHLDL_INLINE Rounded round_vector(const float* vector, size_t width, bool by_product,
                                    int8_t* out) {
  Floats largest = Floats::Constant(1e-30f), squares = Floats::Zero();
  for (size_t j = 0; j < width; j += kFloats) {
    largest = largest.max(Floats::Map(vector + j).abs());
    squares += Floats::Map(vector + j).square();
  }
  const float step = largest.maxCoeff() / 127, per_step = 1 / step;
  int32_t total = 0;
  for (size_t j = 0; j < width; ++j) {
    // Truncating a positive number rounds it down.
    const int32_t steps = int32_t(vector[j] * per_step + 128.5f) - 128;
    out[j] = int8_t(steps), total += steps;
  }
  return {by_product ? 0 : squares.sum(), by_product ? step : -2 * step, -kByteZero * total};
}

template <size_t N, size_t Registers>
HASHLDL_INLINE void rounded_patch(const int8_t* vectors, size_t width, const Rounded* rounded,
                                  const BytePanels& panels, size_t column, bool by_product,
                                  float* out, size_t stride) {
  const size_t place = column % kBytePanelColumns;
  const uint8_t* panel = panels.values + (column - place) * width + 4 * place;
  Sums sums[N][Registers];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i)
    sums[i / Registers][i % Registers] = repeat(rounded[i / Registers].start);
  for (size_t j = 0; j < width; j += 4, panel += 4 * kBytePanelColumns) {
    Sums columns[Registers];
    HASHLDL_UNROLL
    for (size_t r = 0; r < Registers; ++r)
      std::memcpy(&columns[r], panel + r * sizeof(Sums), sizeof(Sums));
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      int32_t four;
      std::memcpy(&four, vectors + i * width + j, sizeof four);
      const Sums vector = repeat(four);
      HASHLDL_UNROLL
      for (size_t r = 0; r < Registers; ++r) add_products(sums[i][r], columns[r], vector);
    }
  }
  HASHLDL_UNROLL
  for (size_t r = 0; r < Registers; ++r, column += kFloats) {
    const Floats steps = Floats::Map(panels.steps + column);
    const Floats squares =
        by_product ? Floats::Zero() : Floats(Floats::Map(panels.squares + column));
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      Ints products;
      const Sums sum = sums[i][r];
      std::memcpy(products.data(), &sum, sizeof sum);
      Floats::Map(out + i * stride + column) =
          (squares + rounded[i].square) + (products.cast<float>() * steps) * rounded[i].unit;
    }
  }
}

void compare_rounded(const Comparison& job, const BytePanels& columns, bool by_product,
                     int8_t* room) {
  constexpr size_t kAtOnce = 48, kVectors = kFloats == 16 ? 6 : 4, kWide = kFloats == 16 ? 4 : 2;
  const BytePanels panels = columns;
  const size_t width = job.width, stride = job.stride;
  for (size_t first = 0; first < job.count; first += kAtOnce) {
    const size_t count = smaller(kAtOnce, job.count - first);
    Rounded rounded[kAtOnce] = {};
    for (size_t i = 0; i < count; ++i) {
      const float* vector = job.vectors + (first + i) * width;
      rounded[i] = round_vector(vector, width, by_product, room + i * width);
    }
    float* out = job.out + first * stride;
    for (size_t column = 0; count == 1 && column < panels.n_columns; column += 4 * kFloats)
      rounded_patch<1, 4>(room, width, rounded, panels, column, by_product, out, stride);
    for (size_t column = 0; count > 1 && column < panels.n_columns; column += kWide * kFloats) {
      for (size_t i = 0; i < count; i += kVectors) {
        rounded_patch<kVectors, kWide>(room + i * width, width, rounded + i, panels, column,
                                       by_product, out + i * stride, stride);
      }
    }
  }
}

// The least of every `span`-th register of values, from the first on.
HASHLDL_INLINE Floats minima(const float* values, size_t first, size_t n, size_t span) {
  Floats least = Floats::Constant(INFINITY);
  for (size_t i = first; i < n; i += span) least = least.min(Floats::Map(values + i));
  return least;
}

// Bit i is set where values[i] is at most the limit, for a panel of values.
HASHLDL_INLINE uint64_t within(const float* values, float limit) {
  uint64_t beyond = 0;
  HASHLDL_UNROLL
  for (size_t i = 0; i < kBytePanelColumns; i += kFloats) {
    const Floats excess = Floats::Map(values + i) - limit;
    beyond |= uint64_t{positive_bits(excess.data())} << i;
  }
  return ~beyond;
}

uint32_t least(const float* values, size_t n) {
  const float limit = minima(values, 0, n, kFloats).minCoeff();
  for (size_t first = 0;; first += kBytePanelColumns) {
    if (const uint64_t bits = within(values + first, limit)) return first + lowest_bit(bits);
  }
}

// The mean of the minima of g groups admits about 0.7 g values.
size_t lowest(const float* values, size_t n, size_t count, Hit* hits) {
  for (size_t n_groups = ceil_div(2 * count, 16) * 16;; n_groups *= 2) {
    float limit = FLT_MAX;
    if (4 * n_groups <= n) {
      Floats total = Floats::Zero();
      for (size_t i = 0; i < n_groups; i += kFloats) total += minima(values, i, n, n_groups);
      limit = smaller(total.sum() / float(n_groups), limit);
    }
    size_t found = 0;
    for (size_t first = 0; first < n; first += kBytePanelColumns) {
      for (uint64_t bits = within(values + first, limit); bits; bits &= bits - 1) {
        const uint32_t at = uint32_t(first + lowest_bit(bits));
        uint32_t value;
        std::memcpy(&value, values + at, sizeof value);
        hits[found++] = {ordered_bits(value), at};
      }
    }
    if (found >= count || limit == FLT_MAX) return found;
  }
}

}  // namespace

const RankingKernels ranking_kernels{
    to_frame, squared_distance, compare<false>, compare<true>, compare_rounded, least, lowest};

}  // namespace hashldl::HASHLDL_LEVEL
