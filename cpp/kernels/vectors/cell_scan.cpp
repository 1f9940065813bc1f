#include "kernels/vectors/cell_scan.hpp"

#include <math.h>

#include "kernels/vectors/reporting.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// A pair's sum of set bits must stay within a signed byte, and rounding adds half a step a bit.
constexpr float kMostSteps = 127 - kPairBits / 2;
constexpr size_t kTableBytes = 16, kPairBytes = 4 * kTableBytes;

using EightFloats = Eigen::Array<float, 8, 1>;
using EightInts = Eigen::Array<int32_t, 8, 1>;

#if defined(HASHLDL_IS_AVX2) || defined(HASHLDL_IS_AVX512)
// For each of four lanes and each bit of a field: the byte with its weight, or none.
constexpr struct Picks {
  uint8_t bytes[4][4][32] = {};
  constexpr Picks() {
    for (int i = 0; i < 4 * 4 * 32; ++i) {
      const int lane = i / 128, bit = i / 32 % 4, entry = i % 32;
      bytes[lane][bit][entry] = uint8_t(entry >> bit & 1 ? 4 * bit + lane : 128);
    }
  }
} kPicks;

HASHLDL_INLINE __m256i load256(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

// Fills the tables of one four-bit field of eight pairs.
HASHLDL_INLINE void fill_field(const EightInts (&steps)[4], uint8_t offset, uint8_t* entries) {
  const __m256i bytes =
      _mm256_packs_epi16(_mm256_packs_epi32(load256(&steps[0]), load256(&steps[1])),
                         _mm256_packs_epi32(load256(&steps[2]), load256(&steps[3])));
  HASHLDL_UNROLL
  for (int lane = 0; lane < 4; ++lane) {
    __m256i sums = _mm256_set1_epi8(char(offset));
    HASHLDL_UNROLL
    for (const auto& picks : kPicks.bytes[lane]) {
      sums = _mm256_add_epi8(sums, _mm256_shuffle_epi8(bytes, load256(picks)));
    }
    auto* table = reinterpret_cast<__m128i*>(entries + 2 * lane * kPairBytes);
    _mm256_storeu2_m128i(table + kPairBytes / kTableBytes, table, sums);
  }
}
#else
HASHLDL_INLINE void fill_field(const EightInts (&steps)[4], uint8_t offset, uint8_t* entries) {
  for (int pair = 0; pair < 8; ++pair, entries += kPairBytes) {
    entries[0] = offset;
    for (int bit = 0; bit < 4; ++bit) {
      const int32_t step = steps[bit][pair / 2 + pair % 2 * 4];
      for (int i = 0; i < 1 << bit; ++i) entries[(1 << bit) + i] = uint8_t(entries[i] + step);
    }
  }
}
#endif

// Entries wrap around, and only a pair's total, offset by 128, is sure to fit.
Tables fill_tables(const float* weights, const float* centre_weights, size_t n_pairs,
                   uint8_t* entries) {
  const size_t n_weights = count_weights(n_pairs);
  const auto weight = [&](size_t at) -> EightFloats {
    return EightFloats::Map(weights + at) - EightFloats::Map(centre_weights + at);
  };
  EightFloats twice_largest = EightFloats::Constant(1e-30f);
  for (size_t first = 0; first < n_weights; first += 8 * kPairBits) {
    EightFloats load = EightFloats::Zero(), total = EightFloats::Zero();
    HASHLDL_UNROLL
    for (size_t bit = 0; bit < kPairBits; ++bit) {
      const EightFloats value = weight(first + 8 * bit);
      load += value.abs(), total += value;
    }
    twice_largest = twice_largest.max(load + total.abs());
  }
  const float step = twice_largest.maxCoeff() / (2 * kMostSteps), per_step = 1 / step;
  EightInts totals = EightInts::Zero();
  for (size_t first = 0; first < n_weights; first += 32) {
    EightInts steps[4];
    HASHLDL_UNROLL
    for (size_t bit = 0; bit < 4; ++bit) {
      // Truncating a positive number rounds it down.
      steps[bit] = (weight(first + 8 * bit) * per_step + 128.5f).cast<int32_t>() - 128;
      totals += steps[bit];
    }
    const size_t field = first / 32 % 4;
    fill_field(steps, field ? 0 : 128,
               entries + first / 128 * 8 * kPairBytes + field * kTableBytes);
  }
  return {entries, n_pairs, 2 * step, -step * float(256 * int32_t(n_pairs) + totals.sum())};
}

HASHLDL_INLINE const uint8_t* table_of(const Tables& tables, size_t pair, size_t field) {
  return tables.entries + pair * kPairBytes + field * kTableBytes;
}

// Bytes are added as they lie, with the odd ones summed apart. Taking those out again at the end
// leaves the even ones, which saves masking them in every step.
#if defined(HASHLDL_IS_AVX512)
// A register holds both bytes of a pair, and one permutation looks in two of the pair's tables.
HASHLDL_INLINE __m512i look_up_pair(const Tables& tables, const uint8_t* codes, size_t pair) {
  const __m512i low = _mm512_set1_epi8(15);
  const __m512i firsts = _mm512_inserti64x4(_mm512_setzero_si512(), _mm256_set1_epi8(32), 1);
  const __m512i seconds = firsts | _mm512_set1_epi8(16);
  const __m512i bytes = _mm512_loadu_si512(codes + pair * 2 * kStripRows);
  const __m512i entries = _mm512_loadu_si512(table_of(tables, pair, 0));
  const auto look_up = [&](__m512i fields, __m512i tables) {
    asm("vpternlogd $0xEA, %2, %1, %0" : "+v"(fields) : "v"(low), "v"(tables));  // & low | tables
    return _mm512_permutexvar_epi8(fields, entries);
  };
  const __m512i high = _mm512_srli_epi16(bytes, 4);
  return _mm512_add_epi8(look_up(bytes, firsts), look_up(high, seconds));
}

HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* codes, int32_t* sums) {
  __m512i all = _mm512_setzero_si512(), odd = all;
  const auto add = [&](__m512i a, __m512i b) {
    const __m512i sum =
        _mm512_add_epi8(_mm512_shuffle_i64x2(a, b, 0x4E), _mm512_mask_blend_epi64(0xF0, a, b));
    all = _mm512_add_epi16(all, sum);
    odd = _mm512_add_epi16(odd, _mm512_srli_epi16(sum, 8));
  };
  size_t pair = 0;
#pragma GCC unroll 2
  for (; pair + 2 <= tables.n_pairs; pair += 2)
    add(look_up_pair(tables, codes, pair), look_up_pair(tables, codes, pair + 1));
  if (pair < tables.n_pairs) add(look_up_pair(tables, codes, pair), _mm512_setzero_si512());
  const __m512i even = _mm512_sub_epi16(all, _mm512_slli_epi16(odd, 8));
  const __m512i both = _mm512_add_epi16(_mm512_shuffle_i64x2(even, odd, 0x4E),
                                        _mm512_mask_blend_epi64(0xF0, even, odd));
  _mm512_store_si512(sums, both & _mm512_set1_epi32(0xFFFF));
  _mm512_store_si512(sums + 16, _mm512_srli_epi32(both, 16));
}
#elif defined(HASHLDL_IS_AVX2)
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* codes, int32_t* sums) {
  const __m256i low = _mm256_set1_epi8(15);
  __m256i all = _mm256_setzero_si256(), odd = all;
#pragma GCC unroll 2
  for (size_t pair = 0; pair < tables.n_pairs; ++pair, codes += 2 * kStripRows) {
    const auto look_up = [&](size_t field) {
      const auto* table = reinterpret_cast<const __m128i*>(table_of(tables, pair, field));
      const __m256i bytes = load256(codes + field / 2 * kStripRows);
      return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)),
                                 (field % 2 ? _mm256_srli_epi16(bytes, 4) : bytes) & low);
    };
    const __m256i sum = _mm256_add_epi8(_mm256_add_epi8(look_up(0), look_up(1)),
                                        _mm256_add_epi8(look_up(2), look_up(3)));
    all = _mm256_add_epi16(all, sum);
    odd = _mm256_add_epi16(odd, _mm256_srli_epi16(sum, 8));
  }
  const __m256i even = _mm256_sub_epi16(all, _mm256_slli_epi16(odd, 8));
  const __m256i halves = _mm256_set1_epi32(0xFFFF);
  const __m256i rows[] = {even & halves, odd & halves, _mm256_srli_epi32(even, 16),
                          _mm256_srli_epi32(odd, 16)};
  std::memcpy(sums, rows, sizeof rows);
}
#elif defined(HASHLDL_IS_NEON)
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* strip, int32_t* sums) {
  for (size_t half = 0; half < 2; ++half, sums += 4) {
    const uint8_t* codes = strip + 16 * half;
    uint16x8_t all = vdupq_n_u16(0), odd = all;
    for (size_t pair = 0; pair < tables.n_pairs; ++pair, codes += 2 * kStripRows) {
      const auto look_up = [&](size_t field) {
        const uint8x16_t bytes = vld1q_u8(codes + field / 2 * kStripRows);
        return vqtbl1q_u8(vld1q_u8(table_of(tables, pair, field)),
                          field % 2 ? vshrq_n_u8(bytes, 4) : vandq_u8(bytes, vdupq_n_u8(15)));
      };
      const uint16x8_t sum = uint16x8_t(look_up(0) + look_up(1) + look_up(2) + look_up(3));
      all += sum, odd += sum >> 8;
    }
    const uint32x4_t evens = uint32x4_t(all - (odd << 8)), odds = uint32x4_t(odd);
    const uint32x4_t rows[] = {evens & 0xFFFF, odds & 0xFFFF, evens >> 16, odds >> 16};
    for (size_t i = 0; i < 4; ++i) std::memcpy(sums + 8 * i, &rows[i], sizeof rows[i]);
  }
}
#else
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* strip, int32_t* sums) {
  for (size_t row = 0; row < kStripRows; ++row) {
    const uint8_t* codes = strip + place_in_strip(row);
    int32_t sum = 0;
    for (size_t pair = 0; pair < tables.n_pairs; ++pair, codes += 2 * kStripRows) {
      const auto look_up = [&](size_t field) {
        return table_of(tables, pair, field)[codes[field / 2 * kStripRows] >> field % 2 * 4 & 15];
      };
      sum += uint8_t(look_up(0) + look_up(1) + look_up(2) + look_up(3));
    }
    sums[row] = sum;
  }
}
#endif

// Each stage is a loop of its own, since in one loop their latencies would add up.
size_t scan(const CellQuery& given, const uint8_t* strips, size_t begin, size_t end,
            uint32_t first_row, Hit* hits) {
  const CellQuery query = given;
  const Tables& tables = query.tables;
  const size_t size = strip_bytes(tables.n_pairs), n_rows = (end - begin) * kStripRows;
  alignas(64) int32_t sums[kMostStrips * kStripRows];
  for (size_t strip = begin; strip < end; ++strip) {
    const uint8_t* ahead = query.ahead + strip * query.lines_ahead * 64;
    for (size_t line = 0; line < query.lines_ahead; ++line) prefetch_close(ahead + 64 * line);
    sum_strip(tables, strips + strip * size, sums + (strip - begin) * kStripRows);
  }

  const auto biases_at = [&](size_t row) {
    const uint8_t* next_strip = strips + (begin + row / kStripRows + 1) * size;
    return reinterpret_cast<const float*>(next_strip) - 2 * kStripRows + row % kStripRows;
  };
  alignas(64) float estimates[kMostStrips * kStripRows];
  uint16_t marks[2 * kMostStrips];
  uint32_t marked = 0;
  for (size_t row = 0; row < n_rows; row += 16) {
    const float *biases = biases_at(row), *scales = biases + kStripRows;
    marks[row / 16] = ~positive_among([&](size_t i) -> Floats {
      const Floats sum = Eigen::Array<int32_t, kFloats, 1>::Map(sums + row + i).cast<float>();
      const Floats estimate = Floats::Map(biases + i) + query.base -
                              Floats::Map(scales + i) * (sum * tables.slope + tables.intercept);
      Floats::Map(estimates + row + i) = estimate;
      return estimate - query.limit;
    });
    marked |= uint32_t{marks[row / 16] != 0} << row / 16;
  }

  Hit* next = hits;
  first_row += uint32_t(begin * kStripRows);
  for (size_t row = 0; query.reaches && row < n_rows; row += 16) {
    const float *reaches = query.reaches + begin * kStripRows,
                *scales = biases_at(row) + kStripRows;
    uint32_t within_reach = positive_among([&](size_t i) -> Floats {
      return Floats::Map(reaches + row + i) + Floats::Map(scales + i) * query.tolerance -
             Floats::Map(estimates + row + i);
    });
    marks[row / 16] &= ~within_reach;
    for (; within_reach; within_reach &= within_reach - 1)
      *next++ = {0, uint32_t(first_row + row + lowest_bit(within_reach))};
  }
  for (; marked; marked &= marked - 1) {
    const uint32_t row = 16 * lowest_bit(marked);
    next = report(estimates + row, marks[row / 16], first_row + row, next);
  }
  return next - hits;
}

}  // namespace

const CellKernels cell_kernels{fill_tables, scan};

}  // namespace hashldl::HASHLDL_LEVEL
