#include "kernels/codes/distances.hpp"

#include "kernels/codes/adders.hpp"
#include "kernels/codes/jaccard.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// The rows of one register that passed the Hamming limit.
template <int Width>
struct Candidates {
  Lanes excess[Width];  // The Hamming distance less query.origin.
  Lanes rows;
  const uint64_t* zero_counts;
  uint32_t first_row;
};

template <int Width>
HASHLDL_INLINE void load_zero_counts(const uint64_t* planes, int n_digits, Lanes (&digits)[Width]) {
  // Where a sum is wider than a count, its top digits come from the plane of zeros.
  HASHLDL_UNROLL
  for (int i = 0; i < Width; ++i) digits[i] = load(planes + smaller(i, n_digits) * kPlaneWords);
}

template <int Width>
HASHLDL_INLINE void sum_planes(const CodeQuery& query, const uint64_t* planes,
                               Lanes (&sum)[Width]) {
  load_zero_counts(planes + query.n_bits * kPlaneWords, query.n_count_digits, sum);
  add_planes<1>(sum, planes, query.offsets, query.n_offsets);
}

template <int Width>
void report_hamming(const CodeQuery& query, const Candidates<Width>& found, HitSink& sink) {
  if (!sink.hits) {
    sink.count += count_lanes(found.rows);
    return;
  }
  const Spilled<Width> excess(found.excess);
  Hit* next = sink.hits + sink.count;
  for_each_lane(smallest(found.excess, found.rows, sink.k), [&](unsigned word, unsigned bit) {
    *next++ = {query.origin + excess.at(word, bit), found.first_row + 64 * word + bit};
  });
  sink.count = next - sink.hits;
}

// For Hamming distance h and weights a and b, the Jaccard distance is 2h / (a + b + h). It is at
// most p / r exactly when (2r - p) h <= p (a + b), which is linear in the numbers at hand.
template <int Width>
void report_jaccard(const CodeQuery& query, const Candidates<Width>& found, HitSink& sink) {
  const int64_t p = query.max_jaccard_numerator, r = query.max_jaccard_denominator;
  Lanes zero_digits[Width], total[2 * Width + 2] = {};
  load_zero_counts(found.zero_counts, query.n_count_digits, zero_digits);
  add_multiple(total, found.excess, 2 * r - p);
  add_multiple(total, zero_digits, p);
  const Above<2 * Width + 2> too_far(p * (query.n_bits + query.n_ones) -
                                     (2 * r - p) * query.origin);
  const Lanes within = found.rows & ~too_far(total);
  if (!sink.hits) {
    sink.count += count_lanes(within);
    return;
  }

  const Spilled<Width> excess(found.excess), zeros(zero_digits);
  for_each_lane(within, [&](unsigned word, unsigned bit) {
    const uint32_t differing = query.origin + excess.at(word, bit);
    const uint32_t either = (query.n_bits - zeros.at(word, bit) + query.n_ones + differing) / 2;
    sink.hits[sink.count++] = {jaccard_key(differing, either), found.first_row + 64 * word + bit};
  });
}

template <int Width>
using Report = void (*)(const CodeQuery&, const Candidates<Width>&, HitSink&);

template <int Width>
HASHLDL_NOINLINE size_t scan(const CodeQuery& query, const BlockRun& run, HitSink& sink,
                             Report<Width> report) {
  const int64_t max_excess = int64_t{query.max_hamming} - query.origin;
  const Above<Width> above(query.inverted ? (1 << Width) - 2 - max_excess : max_excess);
  const Lanes flip = broadcast(query.inverted ? ~uint64_t{0} : 0);

  size_t block = 0;
  for (; block < run.n_blocks && sink.count < sink.enough; ++block) {
    for (size_t part = 0; part < kPlaneWords; part += kLaneWords) {
      Lanes rows = ~Lanes{};
      if (run.mask && !any(rows = load(run.mask + block * kPlaneWords + part))) continue;
      const uint64_t* planes = run.blocks + block * run.block_words + part;
      Lanes sum[Width];
      sum_planes(query, planes, sum);
      rows &= ~(above(sum) ^ flip);
      if (any(rows)) [[unlikely]] {
        Candidates<Width> found;
        HASHLDL_UNROLL
        for (int i = 0; i < Width; ++i) found.excess[i] = sum[i] ^ flip;
        found.rows = rows;
        found.zero_counts = planes + query.n_bits * kPlaneWords;
        found.first_row = uint32_t(run.first_row + block * kBlockRows + 64 * part);
        report(query, found, sink);
      }
    }
  }
  return block;
}

// Selects digit by digit from the top, without reading any one row's distance.
template <int Width>
uint32_t kth(const CodeQuery& query, const SampledBlock* blocks, size_t n_blocks, size_t k) {
  constexpr size_t kMaxRegisters = kMaxSampledBlocks * kPlaneWords / kLaneWords;
  Lanes digits[Width][kMaxRegisters], tied[kMaxRegisters];
  const Lanes flip = broadcast(query.inverted ? ~uint64_t{0} : 0);
  size_t n_registers = 0, n_rows = 0;
  for (const SampledBlock* block = blocks; block < blocks + n_blocks; ++block) {
    for (size_t part = 0; part < kPlaneWords; part += kLaneWords, ++n_registers) {
      Lanes sum[Width];
      sum_planes(query, block->planes + part, sum);
      HASHLDL_UNROLL
      for (int i = 0; i < Width; ++i) digits[i][n_registers] = sum[i] ^ flip;
      tied[n_registers] = block->mask ? load(block->mask + part) : ~Lanes{};
      n_rows += block->mask ? count_lanes(tied[n_registers]) : 64 * kLaneWords;
    }
  }
  if (n_rows < k) return UINT32_MAX;
  uint32_t excess = 0;
  for (int i = Width - 1; i >= 0; --i) {
    size_t n_zeros = 0;
    for (size_t r = 0; r < n_registers; ++r) n_zeros += count_lanes(tied[r] & ~digits[i][r]);
    const uint64_t digit = n_zeros < k;
    k -= digit * n_zeros;
    excess |= uint32_t(digit << i);
    for (size_t r = 0; r < n_registers; ++r) tied[r] &= digits[i][r] ^ (digit - 1);
  }
  return query.origin + excess;
}

template <int Width, bool Jaccard>
size_t scan_by(const CodeQuery& query, const BlockRun& run, HitSink& sink) {
  return scan<Width>(query, run, sink, Jaccard ? report_jaccard<Width> : report_hamming<Width>);
}

template <size_t Choice = 0>
CodeKernels kernels_for(int width) {
  constexpr int Width = kSumWidths[Choice];
  if constexpr (Width < sum_digits_for(kMaxBits)) {
    if (width > Width) return kernels_for<Choice + 1>(width);
  }
  return {scan_by<Width, false>, scan_by<Width, true>, kth<Width>};
}

}  // namespace

const DistanceKernels distance_kernels{kernels_for<>};

}  // namespace hashldl::HASHLDL_LEVEL
