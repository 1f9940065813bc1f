// Turning floats that pass a limit into hits, for the instruction set being compiled for.
#pragma once

#include "kernels/hits.hpp"
#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {

// Appends the marked ones of 16 values, and may write as many past them.
HASHLDL_INLINE Hit* report(const float* values, uint16_t marks, uint32_t first_row, Hit* next) {
#if defined(HASHLDL_IS_AVX512)
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m512i pairs = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i bits = _mm512_maskz_compress_epi32(marks, _mm512_loadu_si512(values));
  const __m512i keys = bits ^ (_mm512_srai_epi32(bits, 31) | _mm512_set1_epi32(INT32_MIN));
  const __m512i rows =
      _mm512_maskz_compress_epi32(marks, _mm512_add_epi32(lanes, _mm512_set1_epi32(first_row)));
  _mm512_storeu_si512(next, _mm512_permutex2var_epi32(keys, pairs, rows));
  _mm512_storeu_si512(next + 8,
                      _mm512_permutex2var_epi32(keys, pairs | _mm512_set1_epi32(8), rows));
  return next + count_bits(marks);
#else
  for (; marks; marks &= marks - 1) {
    uint32_t bits;
    std::memcpy(&bits, values + lowest_bit(marks), sizeof bits);
    *next++ = {ordered_bits(bits), first_row + lowest_bit(marks)};
  }
  return next;
#endif
}

// Bit i is set where values(i) is positive, for 16 values that it gives a register at a time.
template <class Values>
HASHLDL_INLINE uint16_t positive_among(const Values& values) {
  uint32_t bits = 0;
  HASHLDL_UNROLL
  for (size_t i = 0; i < 16; i += kFloats) bits |= positive_bits(Floats(values(i)).data()) << i;
  return uint16_t(bits);
}

}  // namespace hashldl::HASHLDL_LEVEL
