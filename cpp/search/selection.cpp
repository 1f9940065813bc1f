#include "search/selection.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace hashldl {
namespace {

// Hamming distances span a small range, so counting selects or sorts them in a single round.
constexpr int kRadixBits = 8;
constexpr uint32_t kBuckets = 1 << kRadixBits;
constexpr size_t kInsertionSortSize = 16;

struct Range {
  uint32_t lowest;
  uint32_t span;
  int bits() const { return int(std::bit_width(span)); }
};

Range range_of(std::span<const Hit> hits) {
  uint32_t lowest = UINT32_MAX, highest = 0;
  for (const Hit& hit : hits) {
    lowest = std::min(lowest, hit.distance);
    highest = std::max(highest, hit.distance);
  }
  return {lowest, highest - lowest};
}

struct Kth {
  uint32_t distance;
  size_t ties_needed;  // SIZE_MAX where the distance is only an upper bound.
};

// The hits must weigh at least k in all. Each round keeps only the bucket that holds the k-th.
// A bound that admits fewer than `slack` too many will do.
template <class Weight>
Kth find_kth(std::span<const Hit> hits, size_t k, size_t slack, Weight weight) {
  for (std::vector<Hit> narrowed;;) {
    const Range range = range_of(hits);
    const int shift = range.span < kBuckets
                          ? 0
                          : range.bits() - std::min(kRadixBits, int(std::bit_width(hits.size())));
    const auto bucket_of = [&](Hit hit) { return (hit.distance - range.lowest) >> shift; };
    size_t counts[kBuckets];
    std::fill_n(counts, (range.span >> shift) + 1, 0);
    for (const Hit& hit : hits) counts[bucket_of(hit)] += weight(hit);
    uint32_t bucket = 0;
    while (counts[bucket] < k) k -= counts[bucket++];
    if (shift == 0) return {range.lowest + bucket, k};
    if (counts[bucket] - k < slack) {
      return {range.lowest + std::min(range.span, bucket << shift | ((1u << shift) - 1)), SIZE_MAX};
    }

    if (narrowed.empty()) narrowed.resize(hits.size());
    size_t kept = 0;
    for (const Hit hit : hits) {
      narrowed[kept] = hit;
      kept += bucket_of(hit) == bucket;
    }
    hits = {narrowed.data(), kept};
  }
}

void stable_sort_by_distance(std::vector<Hit>& hits) {
  if (hits.size() <= kInsertionSortSize) {
    for (size_t i = 1; i < hits.size(); ++i) {
      for (size_t j = i; j && hits[j].distance < hits[j - 1].distance; --j) {
        std::swap(hits[j], hits[j - 1]);
      }
    }
    return;
  }
  const Range range = range_of(hits);
  std::vector<Hit> sorted(hits.size());
  for (int shift = 0; shift < range.bits(); shift += kRadixBits) {
    const auto bucket = [&](Hit hit) {
      return (hit.distance - range.lowest) >> shift & (kBuckets - 1);
    };
    uint32_t next[kBuckets] = {};
    for (const Hit& hit : hits) ++next[bucket(hit)];
    std::exclusive_scan(next, next + std::min(kBuckets - 1, range.span >> shift) + 1, next, 0u);
    for (const Hit& hit : hits) sorted[next[bucket(hit)]++] = hit;
    hits.swap(sorted);
  }
}

}  // namespace

void Selection::add(std::span<const Hit> candidates) {
  hits_.insert(hits_.end(), candidates.begin(), candidates.end());
  if (hits_.size() >= trim_at_) trim(rule_.k / 4);
}

void Selection::guess_limit(uint32_t limit) {
  if (limit == UINT32_MAX) return;
  limit_ = limit, guessed_ = true;
  // A good guess leaves so few rows that sorting them all is quicker than trimming first.
  trim_at_ = 2 * rule_.k;
  hits_.reserve(rule_.k + rule_.k / 2);
}

bool Selection::is_settled() const {
  if (!guessed_ || !rule_.weights) return !guessed_ || hits_.size() >= rule_.k;
  size_t weight = 0;
  for (const Hit& hit : hits_) weight += rule_.weights[hit.row];
  return weight >= rule_.k;
}

void Selection::trim(size_t slack) {
  const uint32_t* weights = rule_.weights;
  const Kth kth = weights
                      ? find_kth(hits_, rule_.k, slack, [&](Hit hit) { return weights[hit.row]; })
                      : find_kth(hits_, rule_.k, slack, [](Hit) { return 1; });
  const size_t ties_kept = weights ? SIZE_MAX : kth.ties_needed;
  size_t kept = 0, ties = 0;
  for (const Hit hit : hits_) {
    const bool tied = hit.distance == kth.distance;
    ties += tied;
    hits_[kept] = hit;
    kept += (hit.distance < kth.distance) | (tied & (ties <= ties_kept));
  }
  hits_.resize(kept);
  limit_ = int64_t{kth.distance} - (ties_kept == SIZE_MAX ? 0 : 1);
  trim_at_ = kept + std::max<size_t>(kept * 3 / 4, 8);
}

std::vector<Hit> Selection::finish() {
  const bool sorts_first = rule_.sorted && (guessed_ || hits_.size() <= kInsertionSortSize);
  if (hits_.size() > rule_.k && !sorts_first) trim(0);
  if (rule_.sorted) stable_sort_by_distance(hits_);
  if (hits_.size() > rule_.k && !rule_.weights) hits_.resize(rule_.k);
  return std::move(hits_);
}

}  // namespace hashldl
