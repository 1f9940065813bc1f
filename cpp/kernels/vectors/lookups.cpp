#include "kernels/vectors/lookups.hpp"

#include "kernels/codes/adders.hpp"
#include "simd/floats.hpp"
#include "simd/shorts.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

#if defined(HASHLDL_IS_AVX2) || defined(HASHLDL_IS_NEON)
constexpr size_t kFieldBits = 4, kTableBytes = sizeof(Lanes);
#else
constexpr size_t kFieldBits = 6, kTableBytes = 64;
#endif
constexpr size_t kFields = kGroupBits / kFieldBits;
constexpr size_t kFieldWords = kBlockRows / 8, kBoundWords = kBlockRows / 4;
// An unpacked block has the bias bounds, the bias bytes in row order, and then the fields.
constexpr size_t kBiasWords = kBoundWords + kFieldWords;
constexpr size_t kPatch = kRegisters / 4;  // Registers of rows at a time; each needs two sums.
constexpr uint64_t kEachByte = 0x0101010101010101;

HASHLDL_INLINE Lanes look_up(const uint8_t* table, const uint64_t* fields) {
#if defined(HASHLDL_IS_AVX512)
  return Lanes(_mm512_permutexvar_epi8(__m512i(load(fields)), __m512i(load(table))));
#elif defined(HASHLDL_IS_AVX2)
  return Lanes(_mm256_shuffle_epi8(__m256i(load(table)), __m256i(load(fields))));
#elif defined(HASHLDL_IS_NEON)
  return Lanes(vqtbl1q_u8(uint8x16_t(load(table)), uint8x16_t(load(fields))));
#else
  uint64_t words[kLaneWords] = {};
  const auto* field = reinterpret_cast<const uint8_t*>(fields);
  for (uint64_t& word : words) {
    HASHLDL_UNROLL
    for (int shift = 0; shift < 64; shift += 8) word |= uint64_t{table[*field++]} << shift;
  }
  return load(words);
#endif
}

size_t unpacked_words(size_t n_bits) {
  return kBiasWords + ceil_div(n_bits, kGroupBits) * kFields * kFieldWords;
}

void unpack_biases(const uint64_t* interleaved, const Biases& biases, uint64_t* unpacked) {
  auto* levels = reinterpret_cast<uint8_t*>(unpacked + kBoundWords);
#if defined(HASHLDL_IS_AVX512)
  for (size_t i = 0; i < kBlockRows / 2; i += kShorts) {
    const Lanes pairs = load(interleaved + i / 4);
    for (size_t row = i; row < kBlockRows; row += kBlockRows / 2) {
      const __m512i level = __m512i(row == i ? pairs & 255 * kEachShort : odd_bytes(pairs));
      const auto quarter = [&](size_t first) {
        return _mm512_permutex2var_epi16(__m512i(load(biases.bounds + first)), level,
                                         __m512i(load(biases.bounds + first + 32)));
      };
      const auto by_bit = [&](short bit, __m512i without, __m512i with) {
        return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(level, _mm512_set1_epi16(bit)),
                                       without, with);
      };
      store(unpacked + row / 4, Lanes(by_bit(128, by_bit(64, quarter(0), quarter(64)),
                                             by_bit(64, quarter(128), quarter(192)))));
      _mm256_storeu_epi8(levels + row, _mm512_cvtepi16_epi8(level));
    }
  }
#else
  const auto* __restrict pairs = reinterpret_cast<const uint8_t*>(interleaved);
  for (size_t i = 0; i < kBlockRows / 2; ++i) {
    levels[i] = pairs[2 * i];
    levels[kBlockRows / 2 + i] = pairs[2 * i + 1];
  }
  uint16_t bounds[kBlockRows];
  HASHLDL_UNROLL
  for (size_t row = 0; row < kBlockRows; ++row) bounds[row] = biases.bounds[levels[row]];
  std::memcpy(unpacked, bounds, sizeof bounds);
#endif
}

void unpack(const uint64_t* block, size_t n_bits, size_t n_bytes, const Biases& biases,
            uint64_t* unpacked) {
  unpack_biases(block + (n_bytes - 1) * kFieldWords, biases, unpacked);
  unpacked += kBiasWords;
  // The last group may run past the code, where bits cost nothing.
  for (size_t bit = 0; bit < ceil_div(n_bits, kGroupBits) * kGroupBits; bit += kFieldBits) {
    const size_t shift = bit % 8, n_low = smaller(kFieldBits, 8 - shift);
    const uint64_t* low = block + smaller(bit / 8, n_bytes - 1) * kFieldWords;
    const uint64_t* high = block + smaller(bit / 8 + 1, n_bytes - 1) * kFieldWords;
    const uint64_t low_mask = kEachByte * low_bits(n_low);
    const uint64_t high_mask = kEachByte * low_bits(kFieldBits) ^ low_mask;
    for (size_t w = 0; w < kFieldWords; w += kLaneWords, unpacked += kLaneWords) {
      store(unpacked, (load(low + w) >> shift & low_mask) | (load(high + w) << n_low & high_mask));
    }
  }
}

// For each bit of a field, 255 at the table entries that have it set.
constexpr struct Patterns {
  uint8_t bytes[kFieldBits][kTableBytes] = {};
  constexpr Patterns() {
    for (size_t bit = 0; bit < kFieldBits; ++bit) {
      for (size_t entry = 0; entry < kTableBytes; ++entry)
        bytes[bit][entry] = (entry >> bit & 1) * 255;
    }
  }
} kPatterns;

void fill_tables(const uint8_t (&costs)[kGroupBits], unsigned costly, uint8_t* tables) {
  for (size_t first = 0; first < kGroupBits; first += kFieldBits, tables += kTableBytes) {
    for (size_t entry = 0; entry < kTableBytes; entry += sizeof(Lanes)) {
      Lanes sums{};
      for (size_t i = 0; i < kFieldBits; ++i) {
        const uint64_t flip = uint64_t{costly >> (first + i) & 1} - 1;
        sums += (load(&kPatterns.bytes[i][entry]) ^ flip) & (kEachByte * costs[first + i]);
      }
      store(tables + entry, sums);
    }
  }
}

// Bytes are added as they lie, with the odd ones summed apart. Taking those out again at the end
// leaves the even ones, which saves masking them in every step.
HASHLDL_INLINE void add_terms(const LookupQuery& query, size_t begin, size_t end,
                              const uint64_t* fields, Lanes (&all)[kPatch], Lanes (&odd)[kPatch]) {
  for (size_t term = begin; term < end; ++term) {
    const uint64_t* group = fields + query.groups[term] * kFields * kFieldWords;
    const uint8_t* tables = query.tables + term * kTermTableBytes;
    HASHLDL_UNROLL
    for (size_t i = 0; i < kPatch; ++i) {
      Lanes costs{};
      HASHLDL_UNROLL
      for (size_t f = 0; f < kFields; ++f) {
        costs += look_up(tables + f * kTableBytes, group + f * kFieldWords + i * kLaneWords);
      }
      all[i] += costs;
      odd[i] += odd_bytes(costs);
    }
  }
}

struct Sums {
  alignas(64) uint16_t terms[kBlockRows];
  alignas(64) uint16_t with_bounds[kBlockRows];
};

// Returns the least of each lane's sums with bounds.
HASHLDL_INLINE Lanes sum_terms(const LookupQuery& query, const uint64_t* unpacked, Sums& sums) {
  const Lanes factor = broadcast(kEachShort * query.bound_factor);
  Lanes least = ~Lanes{};
  for (size_t w = 0; w < kFieldWords; w += kPatch * kLaneWords) {
    Lanes all[kPatch], odd[kPatch];
    HASHLDL_UNROLL
    for (size_t i = 0; i < kPatch; ++i) all[i] = odd[i] = Lanes{};
    if (query.n_coarse) {
      add_terms(query, 0, query.n_coarse, unpacked + kBiasWords + w, all, odd);
      HASHLDL_UNROLL
      for (size_t i = 0; i < kPatch; ++i) all[i] <<= kCoarseShift, odd[i] <<= kCoarseShift;
    }
    add_terms(query, query.n_coarse, query.n_terms, unpacked + kBiasWords + w, all, odd);
    const auto finish = [&](size_t row, Lanes terms) {
      const Lanes bounded = add_shorts(terms, scale_shorts(load(unpacked + row / 4), factor));
      store(sums.terms + row, terms);
      store(sums.with_bounds + row, bounded);
      return bounded;
    };
    HASHLDL_UNROLL
    for (size_t i = 0; i < kPatch; ++i) {
      const size_t row = 4 * (w + i * kLaneWords);
      least = least_shorts(least, least_shorts(finish(row, all[i] - (odd[i] << 8)),
                                               finish(kBlockRows / 2 + row, odd[i])));
    }
  }
  return least;
}

// Until k rows are known, all pass. The minima of k sets of rows are k distinct rows, so the
// largest of them is a limit that drops most of a first block.
float opening_limit(const float* distances, size_t k) {
  const size_t n_sets = ceil_div(k, kFloats) * kFloats;
  Floats limit = Floats::Map(distances);
  for (size_t set = 0; set < n_sets; set += kFloats) {
    Floats least = Floats::Map(distances + set);
    for (size_t i = set + n_sets; i < kBlockRows; i += n_sets)
      least = least.min(Floats::Map(distances + i));
    limit = set ? limit.max(least).eval() : least;
  }
  return limit.maxCoeff();
}

HASHLDL_NOINLINE void report(const LookupQuery& query, const uint64_t* unpacked, const Sums& sums,
                             const uint64_t* mask, uint32_t first_row, HitSink& sink) {
  const auto* levels = reinterpret_cast<const uint8_t*>(unpacked + kBoundWords);
  const auto distance_of = [&](size_t row) {
    return float(sums.terms[row]) * query.step + query.biases->exact[levels[row]];
  };
  uint64_t near[kPlaneWords] = {};
  float limit = query.limit;
  if (limit == kNoLimit && !mask && sink.k <= kBlockRows / 4) {
    alignas(64) float distances[kBlockRows];
    for (size_t row = 0; row < kBlockRows; ++row) distances[row] = distance_of(row);
    limit = opening_limit(distances, sink.k);
    for (size_t row = 0; row < kBlockRows; row += kFloats) {
      const Floats excess = Floats::Map(distances + row) - limit;
      near[row / 64] |= (positive_bits(excess.data()) ^ low_bits(kFloats)) << row % 64;
    }
  } else {
    const Lanes sum_limit = broadcast(kEachShort * query.sum_limit);
    HASHLDL_UNROLL
    for (size_t row = 0; row < kBlockRows; row += kShorts) {
      near[row / 64] |= uint64_t{shorts_within(load(sums.with_bounds + row), sum_limit)}
                        << row % 64;
    }
  }
  unsigned occupied = 0;
  HASHLDL_UNROLL
  for (size_t w = 0; w < kPlaneWords; ++w) {
    if (mask) near[w] &= mask[w];
    occupied |= unsigned(near[w] != 0) << w;
  }
  Hit* next = sink.hits + sink.count;
  for_each_bit(near, occupied, [&](unsigned word, unsigned bit) {
    const float distance = distance_of(64 * word + bit);
    uint32_t bits;
    std::memcpy(&bits, &distance, sizeof bits);
    *next = {ordered_bits(bits), first_row + 64 * word + bit};
    next += distance <= limit;
  });
  sink.count = next - sink.hits;
}

size_t scan(const LookupQuery& query, const BlockRun& run, HitSink& sink) {
  size_t block = 0;
  for (; block < run.n_blocks && sink.count < sink.enough; ++block) {
    const uint64_t* mask = run.mask ? run.mask + block * kPlaneWords : nullptr;
    uint64_t marks = !mask;
    for (size_t w = 0; mask && w < kPlaneWords; ++w) marks |= mask[w];
    if (!marks) continue;

    const uint64_t* unpacked = run.blocks + block * run.block_words;
    Sums sums;
    if (shorts_within(sum_terms(query, unpacked, sums), broadcast(kEachShort * query.sum_limit))) {
      report(query, unpacked, sums, mask, uint32_t(run.first_row + block * kBlockRows), sink);
    }
  }
  return block;
}

}  // namespace

const LookupKernels lookup_kernels{unpacked_words, unpack, fill_tables, scan};

}  // namespace hashldl::HASHLDL_LEVEL
