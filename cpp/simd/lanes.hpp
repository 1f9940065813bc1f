// One register of bits, for the instruction set that this file is being compiled for.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(HASHLDL_IS_AVX512) || defined(HASHLDL_IS_AVX2)
#include <immintrin.h>
#elif defined(HASHLDL_IS_NEON)
#include <arm_neon.h>
#elif defined(_MSC_VER)
#include <intrin.h>
#endif

#if defined(__GNUC__) || defined(__clang__)
#define HASHLDL_INLINE inline __attribute__((always_inline))
#define HASHLDL_NOINLINE __attribute__((noinline))
#if defined(__SANITIZE_ADDRESS__)
#define HASHLDL_UNROLL  // Unrolled checks would take minutes to compile.
#else
#define HASHLDL_UNROLL _Pragma("GCC unroll 32")
#endif
#else
#define HASHLDL_INLINE __forceinline
#define HASHLDL_NOINLINE __declspec(noinline)
#define HASHLDL_UNROLL
#endif

namespace hashldl::HASHLDL_LEVEL {

#if defined(HASHLDL_IS_AVX512)
inline constexpr size_t kRegisterBytes = 64, kRegisters = 32;
#elif defined(HASHLDL_IS_AVX2)
inline constexpr size_t kRegisterBytes = 32, kRegisters = 16;
#elif defined(HASHLDL_IS_NEON)
inline constexpr size_t kRegisterBytes = 16, kRegisters = 32;
#else
inline constexpr size_t kRegisterBytes = 16, kRegisters = 16;
#endif

// Standard templates such as std::min and std::popcount are avoided in kernels: the linker keeps
// one copy of each, which might be the copy compiled for a newer CPU.
template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

#if defined(__GNUC__) || defined(__clang__)
using Lanes = uint64_t __attribute__((vector_size(kRegisterBytes)));
HASHLDL_INLINE unsigned count_bits(uint64_t word) { return __builtin_popcountll(word); }
HASHLDL_INLINE unsigned lowest_bit(uint64_t word) { return __builtin_ctzll(word); }
HASHLDL_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }
HASHLDL_INLINE void prefetch_close(const void* address) { __builtin_prefetch(address, 0, 3); }
#else
using Lanes = uint64_t;
HASHLDL_INLINE unsigned count_bits(uint64_t word) { return unsigned(__popcnt64(word)); }
HASHLDL_INLINE unsigned lowest_bit(uint64_t word) { return count_bits(~word & (word - 1)); }
HASHLDL_INLINE void prefetch(const void*) {}
HASHLDL_INLINE void prefetch_close(const void*) {}
#endif

inline constexpr size_t kLaneWords = sizeof(Lanes) / 8;

HASHLDL_INLINE Lanes load(const void* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

HASHLDL_INLINE void store(void* to, Lanes lanes) { std::memcpy(to, &lanes, sizeof lanes); }

HASHLDL_INLINE Lanes broadcast(uint64_t word) { return Lanes{} | word; }

HASHLDL_INLINE bool any(Lanes lanes) {
#if defined(HASHLDL_IS_AVX512)
  return _mm512_test_epi64_mask(__m512i(lanes), __m512i(lanes)) != 0;
#elif defined(HASHLDL_IS_AVX2)
  return !_mm256_testz_si256(__m256i(lanes), __m256i(lanes));
#else
  uint64_t words[kLaneWords];
  store(words, lanes);
  return (words[0] | words[kLaneWords - 1]) != 0;
#endif
}

HASHLDL_INLINE Lanes majority(Lanes a, Lanes b, Lanes c) {
#if defined(HASHLDL_IS_AVX512)
  return Lanes(_mm512_ternarylogic_epi64(__m512i(a), __m512i(b), __m512i(c), 0xE8));
#elif defined(HASHLDL_IS_NEON)
  return Lanes(vbslq_u64(uint64x2_t(b ^ c), uint64x2_t(a), uint64x2_t(b)));
#else
  return (b & c) | (a & (b ^ c));
#endif
}

// A full adder in every lane: adds b and c to `sum` and returns the carry.
HASHLDL_INLINE Lanes add_two(Lanes& sum, Lanes b, Lanes c) {
#if defined(HASHLDL_IS_AVX512)
  // The instruction overwrites an input. Taking the carry from the new sum saves a copy.
  sum = Lanes(_mm512_ternarylogic_epi64(__m512i(sum), __m512i(b), __m512i(c), 0x96));
  return Lanes(_mm512_ternarylogic_epi64(__m512i(b), __m512i(sum), __m512i(c), 0xB2));
#else
  const Lanes carry = majority(sum, b, c);
  sum ^= b ^ c;
  return carry;
#endif
}

// Three rounds of transpose() on the eight rows that are Step apart, which stay in registers.
template <unsigned Step, class Word>
HASHLDL_INLINE void swap_squares(Word* rows) {
  Word held[8];
  HASHLDL_UNROLL
  for (unsigned i = 0; i < 8; ++i) held[i] = rows[i * Step];
  HASHLDL_UNROLL
  for (unsigned apart = 4; apart; apart /= 2) {
    const unsigned side = apart * Step;
    const uint64_t low_halves = ~uint64_t{0} / ((uint64_t{1} << side) + 1);
    HASHLDL_UNROLL
    for (unsigned i = 0; i < 8; ++i) {
      if (i & apart) continue;
      const Word swapped = ((held[i] >> side) ^ held[i + apart]) & low_halves;
      held[i] ^= swapped << side;
      held[i + apart] ^= swapped;
    }
  }
  HASHLDL_UNROLL
  for (unsigned i = 0; i < 8; ++i) rows[i * Step] = held[i];
}

// Transposes a 64 x 64 bit matrix, or one in each 64-bit element of Lanes, by swapping ever
// smaller off-diagonal squares.
template <class Word>
void transpose(Word (&rows)[64]) {
  for (unsigned i = 0; i < 8; ++i) swap_squares<8>(rows + i);
  for (unsigned i = 0; i < 64; i += 8) swap_squares<1>(rows + i);
}

}  // namespace hashldl::HASHLDL_LEVEL
