// Reading the values of stored vectors.
#pragma once

#include "kernels/vectors/measures.hpp"
#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {

HASHLDL_INLINE double value_of(uint8_t value) { return int32_t{value}; }
HASHLDL_INLINE double value_of(float value) { return value; }
HASHLDL_INLINE double value_of(double value) { return value; }

// A finite float16: moved into place, its exponent is short by the difference of the two biases.
HASHLDL_INLINE double value_of(uint16_t half) {
  const uint32_t bits = uint32_t(half & 0x8000) << 16 | uint32_t(half & 0x7FFF) << 13;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

template <class Stored, size_t N>
HASHLDL_INLINE void widen_run(const Stored* stored, double (&values)[N]) {
  // Compilers do not find these instructions, which take half the time.
#if defined(HASHLDL_IS_AVX512)
  if constexpr (sizeof(Stored) <= 2 && N % 8 == 0) {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; i += 8) {
      const __m512d eight =
          sizeof(Stored) == 1 ? _mm512_cvtepi64_pd(_mm512_cvtepu8_epi64(_mm_loadu_si64(stored + i)))
                              : _mm512_cvtps_pd(_mm256_cvtph_ps(
                                    _mm_loadu_si128(reinterpret_cast<const __m128i*>(stored + i))));
      std::memcpy(values + i, &eight, sizeof eight);
    }
    return;
  }
#elif defined(HASHLDL_IS_AVX2)
  if constexpr (sizeof(Stored) <= 2 && N % 4 == 0) {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; i += 4) {
      int32_t bytes;  // Not every compiler has a sound _mm_loadu_si32.
      std::memcpy(&bytes, stored + i, sizeof bytes);
      const __m256d four = sizeof(Stored) == 1
                               ? _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)))
                               : _mm256_cvtps_pd(_mm_cvtph_ps(_mm_loadu_si64(stored + i)));
      std::memcpy(values + i, &four, sizeof four);
    }
    return;
  }
#endif
  for (size_t i = 0; i < N; ++i) values[i] = value_of(stored[i]);
}

// Returns visit(value), for a value of the type that holds such elements.
template <class Visit>
HASHLDL_INLINE auto with_element(Element element, const Visit& visit) {
  if (element == Element::kUint8) return visit(uint8_t{});
  if (element == Element::kFloat16) return visit(uint16_t{});
  if (element == Element::kFloat32) return visit(float{});
  return visit(double{});
}

}  // namespace hashldl::HASHLDL_LEVEL
