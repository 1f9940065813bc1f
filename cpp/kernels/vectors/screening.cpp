#include "kernels/vectors/screening.hpp"

#include <math.h>

#include "core/codes.hpp"
#include "kernels/vectors/elements.hpp"
#include "simd/floats.hpp"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr size_t kPatchRows = kRegisters / 4;

template <class Scalar>
double round_as(const Scalar* __restrict row, size_t n, const double* __restrict origin,
                double shortest, int16_t* __restrict out) {
  constexpr size_t kSums = 32;
  double sums[kSums] = {}, values[kSums], square = 0;
  size_t j = 0;
  for (; j + kSums <= n; j += kSums) {
    widen_run(row + j, values);
    for (size_t i = 0; i < kSums; ++i) {
      const double offset = values[i] - origin[j + i];
      sums[i] += offset * offset;
    }
  }
  HASHLDL_UNROLL
  for (size_t half = kSums / 2; half; half /= 2) {
    for (size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  for (; j < n; ++j) square += (value_of(row[j]) - origin[j]) * (value_of(row[j]) - origin[j]);
  const double length = sqrt(square + sums[0]);
  if (!(length < INFINITY)) return length;
  const double factor = kRoundedLength / (length > shortest ? length : shortest);
  // Truncating a positive number rounds it down, and compiles to vector code everywhere.
  const auto rounded = [=](double offset) {
    return int16_t(int32_t(offset * factor + 32768.5) - 32768);
  };
  for (j = 0; j + kSums <= n; j += kSums) {
    widen_run(row + j, values);
    for (size_t i = 0; i < kSums; ++i) out[j + i] = rounded(values[i] - origin[j + i]);
  }
  for (; j < n; ++j) out[j] = rounded(value_of(row[j]) - origin[j]);
  return length;
}

double round_row(const void* vector, Element element, size_t n, const double* origin,
                 double shortest, int16_t* out) {
  return with_element(element, [&]<class Stored>(Stored) {
    return round_as(static_cast<const Stored*>(vector), n, origin, shortest, out);
  });
}

// A register of 32-bit sums, to each of which add_products() adds the products of two pairs.
#if defined(HASHLDL_IS_AVX512)
using Sums = __m512i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm512_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums a, Sums b) {
  // With the intrinsic, GCC 12 copies every sum twice a step.
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
}
#elif defined(HASHLDL_IS_AVX2)
using Sums = __m256i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm256_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums a, Sums b) {
  sums = _mm256_add_epi32(sums, _mm256_madd_epi16(a, b));
}
#elif defined(HASHLDL_IS_NEON)
using Sums = int32x4_t;
HASHLDL_INLINE Sums repeat(int32_t value) { return vdupq_n_s32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums a, Sums b) {
  const int16x8_t x = vreinterpretq_s16_s32(a), y = vreinterpretq_s16_s32(b);
  sums += vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#elif defined(__SSE2__)
using Sums = __m128i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums a, Sums b) {
  sums = _mm_add_epi32(sums, _mm_madd_epi16(a, b));
}
#else
struct Sums {
  int32_t lanes[kFloats];
};
HASHLDL_INLINE Sums repeat(int32_t value) { return {value, value, value, value}; }
HASHLDL_INLINE void add_products(Sums& sums, Sums a, Sums b) {
  for (int i = 0; i < kFloats; ++i) {
    const int32_t x = a.lanes[i], y = b.lanes[i];
    sums.lanes[i] += int16_t(x) * int16_t(y) + (x >> 16) * (y >> 16);
  }
}
#endif

template <class T>
HASHLDL_INLINE T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

HASHLDL_INLINE void screen_patch(const RoundedRows& rows, size_t first, const QueryPanel& panel,
                                 size_t query, float* bounds, uint32_t* passed) {
  Sums sums[kPatchRows][2];
  HASHLDL_UNROLL
  for (auto& row : sums) row[0] = row[1] = repeat(panel.margin);
  const size_t width = 2 * rows.n_pairs;
  const int16_t *values = rows.values + first * width, *queries = panel.values + 2 * query;
  for (size_t j = 0; j < width; j += 2, queries += 2 * kPanelQueries) {
    const Sums left = read<Sums>(queries), right = read<Sums>(queries + 2 * kFloats);
    HASHLDL_UNROLL
    for (size_t i = 0; i < kPatchRows; ++i) {
      const Sums pair = repeat(read<int32_t>(values + i * width + j));
      add_products(sums[i][0], pair, left);
      add_products(sums[i][1], pair, right);
    }
  }
  HASHLDL_UNROLL
  for (size_t i = 0; i < kPatchRows; ++i) {
    const size_t row = first + i;
    HASHLDL_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      const size_t at = query + half * kFloats;
      Eigen::Array<int32_t, kFloats, 1> products;
      const Sums sum = sums[i][half];
      std::memcpy(products.data(), &sum, sizeof sum);
      const Floats bound = rows.biases[row] - rows.factors[row] * (products.cast<float>() *
                                                                   Floats::Map(panel.units + at));
      Floats::Map(bounds + row * kPanelQueries + at) = bound;
      const Floats excess = bound - Floats::Map(panel.limits + at);
      passed[row] ^= positive_bits(excess.data()) << at;
    }
  }
}

void screen(const RoundedRows& rows, const QueryPanel& panel, float* __restrict bounds,
            uint32_t* __restrict passed) {
  for (size_t first = 0; first < rows.count; first += kPatchRows) {
    for (size_t i = 0; i < kPatchRows; ++i) passed[first + i] = ~uint32_t{0};
    for (size_t query = 0; query < kPanelQueries; query += 2 * kFloats) {
      screen_patch(rows, first, panel, query, bounds, passed);
    }
  }
}

}  // namespace

const ScreeningKernels screening_kernels{round_row, screen};

}  // namespace hashldl::HASHLDL_LEVEL
