#include "kernels/vectors/cell_scan.hpp"

#include <math.h>

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// A pair's sum of set bits must stay within a signed byte, and rounding adds half a step a bit.
constexpr float kMostSteps = 127 - kPairBits / 2;
constexpr size_t kTableBytes = 16, kPairBytes = 4 * kTableBytes, kStripsAhead = 2;

template <bool ByDistance, size_t N, size_t Registers>
HASHLDL_INLINE void compare_patch(const float* queries, size_t n_features, const float* panel,
                                  size_t n_columns, float* out) {
  Floats sums[N][Registers];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) sums[i / Registers][i % Registers].setZero();
  for (size_t j = 0; j < n_features; ++j, panel += kPanelColumns) {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      HASHLDL_UNROLL
      for (size_t r = 0; r < Registers; ++r) {
        const Floats column = Floats::Map(panel + r * kFloats);
        if constexpr (ByDistance) {
          const Floats offset = column - queries[i * n_features + j];
          sums[i][r] += offset * offset;
        } else {
          sums[i][r] += column * queries[i * n_features + j];
        }
      }
    }
  }
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) {
    Floats::Map(out + i / Registers * n_columns + i % Registers * kFloats) =
        sums[i / Registers][i % Registers];
  }
}

template <bool ByDistance>
void compare(const float* queries, size_t count, size_t n_features, const float* panels,
             size_t n_columns, float* out) {
  constexpr size_t kQueries = kRegisters == 32 ? 8 : ByDistance ? 5 : 6;
  for (size_t first = 0; first < n_columns; first += kPanelColumns) {
    const float* panel = panels + first * n_features;
    if (count == 1) {
      compare_patch<ByDistance, 1, kPanelColumns / kFloats>(queries, n_features, panel, 0,
                                                            out + first);
      continue;
    }
    for (size_t column = 0; column < kPanelColumns; column += 2 * kFloats) {
      for (size_t i = 0; i < count; i += kQueries) {
        compare_patch<ByDistance, kQueries, 2>(queries + i * n_features, n_features, panel + column,
                                               n_columns, out + i * n_columns + first + column);
      }
    }
  }
}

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
#if defined(HASHLDL_IS_AVX2) || defined(HASHLDL_IS_AVX512)
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* codes, size_t ahead,
                              int32_t* sums) {
  const __m256i low = _mm256_set1_epi8(15);
  __m256i all = _mm256_setzero_si256(), odd = all;
#pragma GCC unroll 2
  for (size_t pair = 0; pair < tables.n_pairs; ++pair, codes += 2 * kStripRows) {
    prefetch(codes + ahead);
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
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* strip, size_t ahead,
                              int32_t* sums) {
  for (size_t half = 0; half < 2; ++half, sums += 4) {
    const uint8_t* codes = strip + 16 * half;
    uint16x8_t all = vdupq_n_u16(0), odd = all;
    for (size_t pair = 0; pair < tables.n_pairs; ++pair, codes += 2 * kStripRows) {
      prefetch(codes + ahead);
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
HASHLDL_INLINE void sum_strip(const Tables& tables, const uint8_t* strip, size_t, int32_t* sums) {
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

size_t scan(CellQuery query, const uint8_t* strips, size_t begin, size_t end, uint32_t first_row,
            HitSink& sink) {
  const Tables& tables = query.tables;
  const size_t size = strip_bytes(tables.n_pairs), ahead = kStripsAhead * size;
  for (; begin < end && sink.count < sink.enough; ++begin) {
    const uint8_t* strip = strips + begin * size;
    const auto* biases = reinterpret_cast<const float*>(strip + size) - 2 * kStripRows;
    HASHLDL_UNROLL
    for (size_t line = 0; line < 4; ++line) prefetch(strip + ahead + size - 256 + 64 * line);
    alignas(64) int32_t sums[kStripRows];
    alignas(64) float estimates[kStripRows];
    sum_strip(tables, strip, ahead, sums);
    const float* scales = biases + kStripRows;
    Floats least = Floats::Constant(INFINITY);
    HASHLDL_UNROLL
    for (size_t i = 0; i < kStripRows; i += kFloats) {
      const Floats sum = Eigen::Array<int32_t, kFloats, 1>::Map(sums + i).cast<float>();
      const Floats estimate = Floats::Map(biases + i) + query.base -
                              Floats::Map(scales + i) * (sum * tables.slope + tables.intercept);
      Floats::Map(estimates + i) = estimate;
      least = least.min(estimate);
    }
    least -= query.limit;
    if (positive_bits(least.data()) == low_bits(kFloats) && !query.reaches) continue;

    uint32_t far = 0, within_reach = 0;
    HASHLDL_UNROLL
    for (size_t i = 0; i < kStripRows; i += kFloats) {
      const Floats excess = Floats::Map(estimates + i) - query.limit;
      far |= positive_bits(excess.data()) << i;
      if (!query.reaches) continue;
      const Floats room = Floats::Map(query.reaches + begin * kStripRows + i) +
                          Floats::Map(scales + i) * query.tolerance - Floats::Map(estimates + i);
      within_reach |= positive_bits(room.data()) << i;
    }
    for (uint32_t near = ~far | within_reach; near; near &= near - 1) {
      const unsigned row = lowest_bit(near);
      uint32_t bits;
      std::memcpy(&bits, estimates + row, sizeof bits);
      sink.hits[sink.count++] = {within_reach >> row & 1 ? 0 : ordered_bits(bits),
                                 uint32_t(first_row + begin * kStripRows + row)};
    }
  }
  return begin;
}

}  // namespace

const CellKernels cell_kernels{compare<false>, compare<true>, fill_tables, scan};

}  // namespace hashldl::HASHLDL_LEVEL
