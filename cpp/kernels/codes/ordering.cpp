#include "kernels/codes/ordering.hpp"

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr size_t kRun = kRegisterBytes / sizeof(uint32_t);
constexpr size_t kMostSorted = kRegisterBytes < 32 ? 0 : 128 + 2 * kRegisterBytes;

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

// Pads them to whole registers.
HASHLDL_INLINE void copy_distances(const Hit* hits, size_t n, uint32_t padding, uint32_t* out) {
#if defined(HASHLDL_IS_AVX512)
  const __m512i evens =
      _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  const __m512i paddings = _mm512_set1_epi32(int(padding));
  for (size_t i = 0; i < n; i += kRun) {
    const unsigned present = (1u << smaller(kRun, n - i)) - 1;
    const __m512i first = _mm512_mask_loadu_epi64(paddings, __mmask8(present), hits + i);
    const __m512i second = _mm512_mask_loadu_epi64(paddings, __mmask8(present >> 8), hits + i + 8);
    _mm512_store_si512(out + i, _mm512_permutex2var_epi32(first, evens, second));
  }
#else
  for (size_t i = 0; i < kRun; ++i) out[n / kRun * kRun + i] = padding;
  for (size_t i = 0; i < n; ++i) out[i] = hits[i].distance;
#endif
}

uint32_t find_bound(const Hit* hits, size_t n, size_t k, size_t slack) {
  // Distances that lie side by side are counted twice as fast, and most lists fit.
  constexpr size_t kMostCopied = 2048;
  alignas(64) uint32_t distances[kMostCopied + kRun];
  const size_t n_copied = smaller(n, kMostCopied), n_padded = (n_copied + kRun - 1) / kRun * kRun;
  const uint32_t padding = hits[0].distance;
  copy_distances(hits, n_copied, padding, distances);
  const auto for_each = [&](const auto& take) {
    for (size_t i = 0; i < n_padded; ++i) take(distances[i]);
    for (size_t i = n_copied; i < n; ++i) take(hits[i].distance);
  };

  uint32_t low = UINT32_MAX, high = 0;
  for_each([&](uint32_t distance) {
    low = smaller(low, distance);
    high = high < distance ? distance : high;
  });
  // Too few are within less than `low`, and enough are within `high`.
  for (size_t count = n; count > k + slack && low < high;) {
    const uint32_t middle = low + (high - low) / 2;
    uint32_t within = count_within(distances, n_copied, middle);
    within -= (padding <= middle) * (n_padded - n_copied);
    for (size_t i = n_copied; i < n; ++i) within += hits[i].distance <= middle;
    const bool is_enough = within >= k;
    low = is_enough ? low : middle + 1;
    high = is_enough ? middle : high;
    count = is_enough ? within : count;
  }
  uint32_t gap = UINT32_MAX;  // Wraps around for the hits beyond.
  for_each([&](uint32_t distance) { gap = smaller(gap, high - distance); });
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
  constexpr size_t kAtOnce = 4 * kRun;
  alignas(64) int32_t keys[kMostSorted + kAtOnce], n_nearer[kMostSorted + kAtOnce];
  for (size_t i = 0; i < kAtOnce; ++i) keys[n / kAtOnce * kAtOnce + i] = 0;
  for (size_t i = 0; i < n; ++i) keys[i] = int32_t(hits[i].distance ^ 0x80000000);
  for (size_t first = 0; first < n; first += kAtOnce) {
    int32_t counts[kAtOnce] = {};
    for (size_t j = 0; j < n; ++j) {
#pragma GCC unroll 4
      for (size_t i = 0; i < kAtOnce; ++i) counts[i] += keys[j] < keys[first + i];
    }
    std::memcpy(n_nearer + first, counts, sizeof counts);
  }
  Hit sorted[kMostSorted + 1];
  uint16_t n_tied[kMostSorted + 1] = {};
  for (size_t i = 0; i < n; ++i) {
    const Hit hit = hits[i];
    const size_t first = n_nearer[i];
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
