#include "kernels/codes/ordering.hpp"

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr size_t kRun = kRegisterBytes / sizeof(uint32_t);
constexpr size_t kMostSorted = kRegisterBytes < 32 ? 0 : 4 * kRegisterBytes;

// The values are padded to whole registers.
HASHLDL_INLINE size_t count_within(const uint32_t* values, size_t n, uint32_t bound) {
  uint32_t count = 0;
#if defined(HASHLDL_IS_AVX512)
  for (size_t i = 0; i < n; i += kRun) {
    count += count_bits(
        _mm512_cmple_epu32_mask(_mm512_load_si512(values + i), _mm512_set1_epi32(int(bound))));
  }
#else
  for (size_t i = 0; i < (n + kRun - 1) / kRun * kRun; ++i) count += values[i] <= bound;
#endif
  return count;
}

HASHLDL_INLINE void copy_distances(const Hit* hits, size_t n, uint32_t* distances) {
  for (size_t i = 0; i < kRun; ++i) distances[n / kRun * kRun + i] = UINT32_MAX;
  for (size_t i = 0; i < n; ++i) distances[i] = hits[i].distance;
}

HASHLDL_INLINE size_t count_within(const Hit* hits, size_t n, uint32_t bound) {
  uint32_t count = 0;
  size_t i = 0;
#if defined(HASHLDL_IS_AVX512)
  const __m512i bounds = _mm512_set1_epi32(int(bound));
  for (; i + 8 <= n; i += 8)
    count += count_bits(_mm512_mask_cmple_epu32_mask(0x5555, _mm512_loadu_si512(hits + i), bounds));
  const __mmask16 rest = __mmask16(0x5555 & ((1u << 2 * (n - i)) - 1));
  count += count_bits(
      _mm512_mask_cmple_epu32_mask(rest, _mm512_maskz_loadu_epi32(rest, hits + i), bounds));
#else
  for (; i < n; ++i) count += hits[i].distance <= bound;
#endif
  return count;
}

uint32_t find_bound(const Hit* hits, size_t n, size_t k, size_t slack) {
  uint32_t low = UINT32_MAX, high = 0;
  for (size_t i = 0; i < n; ++i) {
    low = smaller(low, hits[i].distance);
    high = high < hits[i].distance ? hits[i].distance : high;
  }
  // Too few are within less than `low`, and enough are within `high`.
  for (size_t count = n; count > k + slack && low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    const size_t within = count_within(hits, n, middle);
    const bool is_enough = within >= k;
    low = is_enough ? low : middle + 1;
    high = is_enough ? middle : high;
    count = is_enough ? within : count;
  }
  uint32_t gap = UINT32_MAX;  // Wraps around for the hits beyond.
  for (size_t i = 0; i < n; ++i) gap = smaller(gap, high - hits[i].distance);
  return high - gap;
}

size_t keep_within(Hit* hits, size_t n, uint32_t bound) {
  size_t kept = 0, i = 0;
#if defined(HASHLDL_IS_AVX512)
  for (; i + 8 <= n; i += 8) {
    const __m512i eight = _mm512_loadu_si512(hits + i);
    const __mmask8 within =
        _mm512_cmple_epu64_mask(eight & _mm512_set1_epi64(UINT32_MAX), _mm512_set1_epi64(bound));
    _mm512_storeu_si512(hits + kept, _mm512_maskz_compress_epi64(within, eight));
    kept += count_bits(within);
  }
#endif
  for (; i < n; ++i) {
    const Hit hit = hits[kept] = hits[i];
    kept += hit.distance <= bound;
  }
  return kept;
}

// A hit goes after as many as are nearer, and in order of rows among those that tie.
bool sort_few(Hit* hits, size_t n) {
  if (n > kMostSorted) return false;
  alignas(64) uint32_t distances[kMostSorted + kRun];
  Hit sorted[kMostSorted + 1];
  uint16_t n_tied[kMostSorted + 1] = {};
  copy_distances(hits, n, distances);
  for (size_t i = 0; i < n; ++i) {
    const Hit hit = hits[i];
    const size_t first = hit.distance ? count_within(distances, n, hit.distance - 1) : 0;
    size_t place = first + n_tied[first]++;
    for (; place > first && hit.row < sorted[place - 1].row; --place)
      sorted[place] = sorted[place - 1];
    sorted[place] = hit;
  }
  std::memcpy(hits, sorted, n * sizeof(Hit));
  return true;
}

}  // namespace

const OrderingKernels ordering_kernels{find_bound, keep_within, sort_few};

}  // namespace hashldl::HASHLDL_LEVEL
