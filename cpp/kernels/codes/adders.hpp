// Arithmetic on bit-sliced numbers: digits[i] holds binary digit i of every lane's number.
#pragma once

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {

// Adds input(0) to input(N - 1), each worth 2^Digit, with about one full adder an input.
// The running digit joins last, so that the CPU can overlap one group with the next.
template <int Digit, int N, int Width, class Input>
HASHLDL_INLINE void add_group(Lanes (&digits)[Width], const Input& input) {
  if constexpr (Digit < Width) {
    Lanes carries[(N + 1) / 2];
    Lanes sum = input(0);
    if constexpr (N == 1) {
      carries[0] = digits[Digit] & sum;
      digits[Digit] ^= sum;
    } else {
      HASHLDL_UNROLL
      for (int i = 1; i < N - 1; i += 2) carries[i / 2] = add_two(sum, input(i), input(i + 1));
      carries[N / 2 - 1] = add_two(digits[Digit], sum, input(N - 1));
    }
    add_group<Digit + 1, (N + 1) / 2>(digits, [&](int i) { return carries[i]; });
  }
}

// Adds the planes at the given word offsets, each worth 2^Digit. `count` is a multiple of 8.
template <int Digit, int Width>
HASHLDL_INLINE void add_planes(Lanes (&digits)[Width], const uint64_t* planes,
                               const uint32_t* offsets, size_t count) {
  const auto plane = [&](int i) { return load(planes + offsets[i]); };
  constexpr int kGroup = kRegisters;  // A group's carries take half of the registers.
  for (; count >= kGroup; count -= kGroup, offsets += kGroup)
    add_group<Digit, kGroup>(digits, plane);
  if (kGroup > 16 && count & 16) {
    add_group<Digit, 16>(digits, plane);
    offsets += 16;
  }
  if (count & 8) add_group<Digit, 8>(digits, plane);
}

// Tests which lanes hold a number above a constant: the carry out of number + ~constant.
template <int Width>
class Above {
 public:
  explicit Above(int64_t constant) : always_(constant < 0 ? ~uint64_t{0} : 0) {
    const int64_t clamped = smaller(constant, (int64_t{1} << Width) - 1);
    for (int i = 0; i < Width; ++i) inverse_[i] = always_ | ((uint64_t(clamped) >> i & 1) - 1);
  }

  HASHLDL_INLINE Lanes operator()(const Lanes (&digits)[Width]) const {
    Lanes carry = broadcast(always_);
    HASHLDL_UNROLL
    for (int i = 0; i < Width; ++i) carry = majority(carry, digits[i], broadcast(inverse_[i]));
    return carry;
  }

 private:
  uint64_t always_;
  uint64_t inverse_[Width];
};

// total += factor * number, by shifts and additions. The caller leaves room for the result.
template <int TotalWidth, int Width>
void add_multiple(Lanes (&total)[TotalWidth], const Lanes (&number)[Width], uint64_t factor) {
  for (; factor; factor &= factor - 1) {
    Lanes* digit = total + lowest_bit(factor);
    Lanes carry{};
    for (int i = 0; i < Width; ++i) carry = add_two(*digit++, carry, number[i]);
    while (digit < total + TotalWidth) carry = add_two(*digit++, carry, Lanes{});
  }
}

// One register of numbers, spilled so that single lanes can be read.
template <int Width>
struct Spilled {
  explicit Spilled(const Lanes (&digits)[Width]) { std::memcpy(words, digits, sizeof words); }

  uint32_t at(size_t word, unsigned bit) const {
    uint32_t number = 0;
    HASHLDL_UNROLL
    for (int i = 0; i < Width; ++i) number |= uint32_t(words[i][word] >> bit & 1) << i;
    return number;
  }

  uint64_t words[Width][kLaneWords];
};

HASHLDL_INLINE size_t count_lanes(Lanes lanes) {
  uint64_t words[kLaneWords];
  store(words, lanes);
  size_t count = 0;
  for (uint64_t word : words) count += count_bits(word);
  return count;
}

// Narrows `among` to its k smallest numbers and all that tie with them, digit by digit.
template <int Width>
Lanes smallest(const Lanes (&digits)[Width], Lanes among, size_t k) {
  if (k >= 64 * kLaneWords || count_lanes(among) <= k) return among;
  Lanes below{};
  for (int i = Width - 1; i >= 0; --i) {
    const Lanes zeros = among & ~digits[i];
    if (count_lanes(below | zeros) >= k) {
      among = zeros;
    } else {
      below |= zeros;
      among &= digits[i];
    }
  }
  return below | among;
}

// Calls visit(word, bit) for each set bit in order, and clears it. `occupied` marks the words that
// have any, which spares a mispredicted branch for each of the others.
template <class Visit>
HASHLDL_INLINE void for_each_bit(uint64_t* words, unsigned occupied, const Visit& visit) {
  while (occupied) {
    const unsigned w = lowest_bit(occupied);
    visit(w, lowest_bit(words[w]));
    words[w] &= words[w] - 1;
    occupied &= occupied - (words[w] == 0);
  }
}

template <class Visit>
HASHLDL_INLINE void for_each_lane(Lanes lanes, const Visit& visit) {
  uint64_t words[kLaneWords];
  store(words, lanes);
  unsigned occupied = 0;
#if defined(HASHLDL_IS_AVX512)
  occupied = _mm512_test_epi64_mask(__m512i(lanes), __m512i(lanes));
#else
  for (size_t w = 0; w < kLaneWords; ++w) occupied |= unsigned(words[w] != 0) << w;
#endif
  for_each_bit(words, occupied, visit);
}

}  // namespace hashldl::HASHLDL_LEVEL
