// One register of floats as an Eigen array, for the instruction set being compiled for.
#pragma once

#include <Eigen/Core>

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {

inline constexpr int kFloats = kRegisterBytes / sizeof(float);

using Floats = Eigen::Array<float, kFloats, 1>;

template <class Scalar>
using ConstSpan = Eigen::Map<const Eigen::Array<Scalar, Eigen::Dynamic, 1>>;

// exp(x) for |x| up to 87, to within two units in the last place. Eigen's spends more steps to
// cover the rest.
HASHLDL_INLINE Floats bounded_exp(const Floats& x) {
  // Adding this rounds to a whole number n, and leaves the exponent of 2ⁿ in the lowest bits.
  constexpr float kRounder = (3 << 22) + 127;
  Floats power = x * 1.44269504f + kRounder;
  const Floats n = power - kRounder;
  // ln 2 is taken in two parts, of which the first multiplies n exactly.
  const Floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
  for (size_t i = 0; i < kFloats; i += 2 * kLaneWords) {
    store(power.data() + i, (load(power.data() + i) & 0xFF000000FF) << 23);
  }
  Floats series = Floats::Constant(1.0f / 5040);
  static constexpr float kTerms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  HASHLDL_UNROLL
  for (const float term : kTerms) series = series * r + term;
  return series * power;
}

// Eigen would convert them one at a time.
template <class Byte>
HASHLDL_INLINE Floats floats_of_bytes(const Byte* bytes) {
  [[maybe_unused]] constexpr bool kIsSigned = Byte(-1) < 0;
  Floats values;
#if defined(HASHLDL_IS_AVX512)
  const __m128i packed = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
  _mm512_storeu_ps(values.data(), _mm512_cvtepi32_ps(kIsSigned ? _mm512_cvtepi8_epi32(packed)
                                                               : _mm512_cvtepu8_epi32(packed)));
#elif defined(HASHLDL_IS_AVX2)
  const __m128i packed = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes));
  _mm256_storeu_ps(values.data(), _mm256_cvtepi32_ps(kIsSigned ? _mm256_cvtepi8_epi32(packed)
                                                               : _mm256_cvtepu8_epi32(packed)));
#else
  for (int i = 0; i < kFloats; ++i) values[i] = bytes[i];
#endif
  return values;
}

// Bit i is set where values[i] > 0, for kFloats values.
HASHLDL_INLINE uint32_t positive_bits(const float* values) {
#if defined(HASHLDL_IS_AVX512)
  return _mm512_cmp_ps_mask(_mm512_loadu_ps(values), _mm512_setzero_ps(), _CMP_GT_OQ);
#elif defined(HASHLDL_IS_AVX2)
  return _mm256_movemask_ps(
      _mm256_cmp_ps(_mm256_loadu_ps(values), _mm256_setzero_ps(), _CMP_GT_OQ));
#else
  uint32_t bits = 0;
  for (int i = 0; i < kFloats; ++i) bits |= uint32_t(values[i] > 0) << i;
  return bits;
#endif
}

}  // namespace hashldl::HASHLDL_LEVEL
