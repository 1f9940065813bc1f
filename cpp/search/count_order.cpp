#include "search/count_order.hpp"

#include <algorithm>
#include <bit>

#include "kernels/codes/buckets.hpp"
#include "kernels/codes/planes.hpp"
#include "search/jaccard.hpp"

namespace hashldl {
namespace {

constexpr size_t kCopiedWords = 1 << 20;

uint32_t ones_in(const uint64_t* code, size_t n_bits) {
  const size_t last = words_for(n_bits) - 1;
  return bucket_kernels().count_ones(code, last) +
         std::popcount(code[last] & low_bits(n_bits - 64 * last));
}

// The numbers of set bits that a code within the limit can have.
RowRange counts_within(const uint64_t* query, size_t n_bits, uint32_t limit) {
  if (limit >= kDisjointKey) return {0, n_bits + 1};
  const uint32_t own = ones_in(query, n_bits);
  RowRange counts{own, own + size_t{1}};
  const auto is_within = [&](size_t other) {
    return least_jaccard_key(own, uint32_t(other)) <= limit;
  };
  while (counts.begin > 0 && is_within(counts.begin - 1)) --counts.begin;
  while (counts.end <= n_bits && is_within(counts.end)) ++counts.end;
  return counts;
}

}  // namespace

CountOrder::CountOrder(const uint64_t* codes, size_t n_bits, std::span<const uint32_t> chosen,
                       Workers& workers)
    : store_(n_bits), rows_(chosen.size()), starts_(n_bits + 3) {
  const size_t n_words = words_for(n_bits);
  std::vector<uint32_t> counts(chosen.size());
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (i % kBlockRows == 0) workers.check_cancelled();
    counts[i] = ones_in(codes + chosen[i] * n_words, n_bits);
    ++starts_[counts[i] + 2];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (size_t i = 0; i < chosen.size(); ++i) rows_[starts_[counts[i] + 1]++] = chosen[i];

  const size_t step = ceil_div(kCopiedWords / n_words, kBlockRows) * kBlockRows;
  std::vector<uint64_t> copied(std::min(step, n_rows()) * n_words);
  for (size_t first = 0; first < n_rows(); first += step) {
    const size_t count = std::min(step, n_rows() - first);
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(codes + rows_[first + i] * n_words, n_words, &copied[i * n_words]);
    }
    store_ = store_.appended(copied.data(), count, workers);
  }
}

double CountOrder::build_cost(const BlockStore& store) {
  return double(store.n_rows() * (20 + 10 * words_for(store.n_bits())));
}

size_t CountOrder::bytes(const BlockStore& store) {
  return 2 * store.n_blocks() * store.block_words() * sizeof(uint64_t) + 12 * store.n_rows();
}

double CountOrder::share_scanned(const BlockStore& store, const uint64_t* query, uint32_t limit) {
  constexpr size_t kBlocks = 8, kRowsEach = 8;
  const size_t n_bits = store.n_bits();
  const RowRange counts = counts_within(query, n_bits, limit);
  size_t n_within = 0;
  for (size_t i = 0; i < kBlocks; ++i) {
    const size_t block = (2 * i + 1) * (store.n_rows() / kBlockRows) / (2 * kBlocks);
    const uint64_t* digits = store.run_from(block).blocks + n_bits * kPlaneWords;
    for (size_t word = 0; word < kRowsEach; ++word) {
      size_t ones = n_bits;
      for (int d = 0; d < digits_for(n_bits); ++d)
        ones -= (digits[d * kPlaneWords + word] & 1) << d;
      n_within += ones >= counts.begin && ones < counts.end;
    }
  }
  return double(n_within) / (kBlocks * kRowsEach);
}

RowRange CountOrder::places_within(const uint64_t* query, uint32_t limit) const {
  const RowRange counts = counts_within(query, store_.n_bits(), limit);
  return {starts_[counts.begin], starts_[counts.end]};
}

}  // namespace hashldl
