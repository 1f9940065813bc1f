#include "kernels/codes/buckets.hpp"

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// The usual lengths get loops of their own. Words is 0 for any other.
template <size_t Words>
struct Length {
  size_t n_words;
  HASHLDL_INLINE size_t operator()() const { return Words ? Words : n_words; }
};

template <class Visit>
HASHLDL_INLINE auto with_length(size_t n_words, const Visit& visit) {
  if (n_words == 1) return visit(Length<1>{1});
  if (n_words == 2) return visit(Length<2>{2});
  if (n_words == 4) return visit(Length<4>{4});
  return visit(Length<0>{n_words});
}

HASHLDL_INLINE uint32_t differing(const uint64_t* a, const uint64_t* b, size_t n_words) {
  uint32_t count = 0;
  for (size_t w = 0; w < n_words; ++w) count += count_bits(a[w] ^ b[w]);
  return count;
}

HASHLDL_INLINE uint64_t marked_bits(uint64_t word, uint64_t mask) {
#if defined(HASHLDL_IS_AVX512) || defined(HASHLDL_IS_AVX2)
  return _pext_u64(word, mask);
#else
  uint64_t bits = 0;
  for (unsigned i = 0; mask; mask &= mask - 1, ++i) bits |= (word >> lowest_bit(mask) & 1) << i;
  return bits;
#endif
}

void keys(const uint64_t* codes, size_t stride, size_t count, const KeyBits& bits,
          uint32_t* __restrict out) {
  with_length(bits.n_words, [&](auto length) {
    if (bits.n_marked <= bits.width) {
      for (size_t i = 0; i < count; ++i, codes += stride) {
        uint64_t key = 0;
        for (size_t w = 0; w < length(); ++w) {
          key = key << count_bits(bits.mask[w]) | marked_bits(codes[w], bits.mask[w]);
        }
        out[i] = uint32_t(key);
      }
      return;
    }
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    for (size_t i = 0; i < count; ++i, codes += stride) {
      uint64_t hash = 0;
      for (size_t w = 0; w < length(); ++w) {
        hash = (hash ^ (codes[w] & bits.mask[w])) * kGoldenRatio;
        hash ^= hash >> 32;
      }
      out[i] = uint32_t(hash * kGoldenRatio >> (64 - bits.width));
    }
  });
}

HASHLDL_INLINE bool is_found_earlier(const uint64_t* query, const uint64_t* code,
                                     const TableStep& at, size_t n_words) {
  const uint64_t* mask = at.masks;
  for (size_t table = 0; table < smaller<size_t>(at.n_tables, at.step); ++table) {
    size_t flips = 0;
    for (size_t w = 0; w < n_words; ++w) flips += count_bits((query[w] ^ code[w]) & *mask++);
    if (flips * at.n_tables + table < at.step) return true;
  }
  return false;
}

size_t new_hits(const uint64_t* query, const Bucket& bucket, const TableStep& at, uint32_t limit,
                Hit* __restrict hits) {
  return with_length(at.n_words, [&](auto length) {
    size_t count = 0;
    for (size_t i = 0; i < bucket.size; ++i) {
      const uint64_t* code = bucket.codes + (length() == 1 ? i : bucket.rows[i] * length());
      const uint32_t distance = differing(query, code, length());
      if (distance <= limit) [[unlikely]] {
        hits[count] = {distance, bucket.rows[i]};
        count += !is_found_earlier(query, code, at, length());
      }
    }
    return count;
  });
}

void near_records(const uint64_t* records, size_t n_words, size_t count, size_t window,
                  uint32_t limit, const RecordSink& sink) {
  constexpr size_t kGroup = 8;  // Comparisons that share one branch.
  with_length(n_words, [&](auto length) {
    const size_t stride = length() + 1;
    for (size_t i = 0; i + 1 < count; ++i) {
      const uint64_t* own = records + i * stride;
      const size_t end = smaller(count, i + 1 + window);
      for (size_t first = i + 1; first < end; first += kGroup) {
        if (first + kGroup <= count) {
          uint32_t signs = 0;
          HASHLDL_UNROLL
          for (size_t j = 0; j < kGroup; ++j) {
            signs |= differing(own, records + (first + j) * stride, length()) - (limit + 1);
          }
          if (!(signs >> 31)) continue;
        }
        for (size_t j = first; j < smaller(end, first + kGroup); ++j) {
          const uint32_t distance = differing(own, records + j * stride, length());
          if (distance <= limit) sink.take(sink.context, own, records + j * stride, distance);
        }
      }
    }
  });
}

uint32_t count_ones(const uint64_t* code, size_t n_words) {
  uint32_t count = 0;
  for (size_t w = 0; w < n_words; ++w) count += count_bits(code[w]);
  return count;
}

uint32_t count_differing(const uint64_t* a, const uint64_t* b, size_t n_words) {
  return differing(a, b, n_words);
}

}  // namespace

const BucketKernels bucket_kernels{keys, new_hits, near_records, count_ones, count_differing};

}  // namespace hashldl::HASHLDL_LEVEL
