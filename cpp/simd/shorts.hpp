// Lanes as unsigned 16-bit numbers.
#pragma once

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {

inline constexpr size_t kShorts = sizeof(Lanes) / 2;
inline constexpr uint64_t kEachShort = 0x0001000100010001;

#if defined(HASHLDL_IS_AVX512)
#define HASHLDL_ON_SHORTS(name, a, b, plain) Lanes(_mm512_##name##_epu16(__m512i(a), __m512i(b)))
#elif defined(HASHLDL_IS_AVX2)
#define HASHLDL_ON_SHORTS(name, a, b, plain) Lanes(_mm256_##name##_epu16(__m256i(a), __m256i(b)))
#else
// Compilers turn this loop into the instruction where there is one.
template <class Plain>
HASHLDL_INLINE Lanes map_shorts(Lanes a, Lanes b, Plain plain) {
  uint16_t x[kShorts], y[kShorts];
  store(x, a), store(y, b);
  for (size_t i = 0; i < kShorts; ++i) x[i] = uint16_t(plain(x[i], y[i]));
  return load(x);
}
#define HASHLDL_ON_SHORTS(name, a, b, plain) \
  map_shorts(a, b, [](uint32_t x, uint32_t y) { return plain; })
#endif

// Sums stop at 65535.
HASHLDL_INLINE Lanes add_shorts(Lanes a, Lanes b) {
  return HASHLDL_ON_SHORTS(adds, a, b, smaller(x + y, 65535u));
}

// a * b / 65536, rounded down.
HASHLDL_INLINE Lanes scale_shorts(Lanes a, Lanes b) {
  return HASHLDL_ON_SHORTS(mulhi, a, b, x * y >> 16);
}

HASHLDL_INLINE Lanes least_shorts(Lanes a, Lanes b) {
  return HASHLDL_ON_SHORTS(min, a, b, smaller(x, y));
}

// The upper byte of each number.
HASHLDL_INLINE Lanes odd_bytes(Lanes lanes) {
#if defined(__GNUC__) || defined(__clang__)
  using Shorts = uint16_t __attribute__((vector_size(sizeof(Lanes))));
  return Lanes(Shorts(lanes) >> 8);
#else
  return lanes >> 8 & kEachShort * 255;
#endif
}

// Bit i is set where a[i] <= b[i].
HASHLDL_INLINE uint32_t shorts_within(Lanes a, Lanes b) {
#if defined(HASHLDL_IS_AVX512)
  return _mm512_cmple_epu16_mask(__m512i(a), __m512i(b));
#elif defined(HASHLDL_IS_AVX2)
  const __m256i within = _mm256_cmpeq_epi16(__m256i(least_shorts(a, b)), __m256i(a));
  return _mm_movemask_epi8(
      _mm_packs_epi16(_mm256_castsi256_si128(within), _mm256_extracti128_si256(within, 1)));
#else
  uint16_t x[kShorts], y[kShorts];
  store(x, a), store(y, b);
  uint32_t bits = 0;
  for (size_t i = 0; i < kShorts; ++i) bits |= uint32_t(x[i] <= y[i]) << i;
  return bits;
#endif
}

}  // namespace hashldl::HASHLDL_LEVEL
