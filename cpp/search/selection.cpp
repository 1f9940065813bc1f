#include "search/selection.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>

namespace hashldl {
namespace {

// Hamming distances span a small range, so counting selects or sorts them in a single round.
constexpr int kRadixBits = 8;
constexpr size_t kBuckets = 1 << kRadixBits;
constexpr size_t kInsertionSortSize = 16;
// Up to here, keeping offered rows in order costs less than measuring those that a lagging limit
// lets in.
constexpr size_t kMaxOrdered = 48;

// Even ranges of distance, at most 2 to the power `n_bits` of them.
template <class Key>
struct Buckets {
  Buckets(std::span<const Ranked<Key>> hits, int n_bits) {
    for (const auto& hit : hits) {
      lowest = std::min(lowest, hit.distance);
      highest = std::max(highest, hit.distance);
    }
    shift = std::max(0, int(std::bit_width(highest - lowest)) - n_bits);
  }

  size_t of(Key distance) const { return (distance - lowest) >> shift; }
  size_t count() const { return of(highest) + 1; }
  Key top_of(size_t bucket) const {
    return lowest + std::min<Key>(highest - lowest, Key(bucket) << shift | ((Key{1} << shift) - 1));
  }

  Key lowest = std::numeric_limits<Key>::max(), highest = 0;
  int shift;
};

// Returns the k-th hit, or a bound that admits fewer than `slack` too many. The hits must weigh at
// least k in all. With weights, the bound admits all that tie.
template <bool Weighted, class Key>
Ranked<Key> find_kth(std::span<const Ranked<Key>> hits, size_t k, size_t slack,
                     const uint32_t* weights) {
  // Each round keeps only the bucket that holds the k-th.
  for (std::unique_ptr<Ranked<Key>[]> narrowed;;) {
    const Buckets<Key> buckets(hits, std::min(kRadixBits, int(std::bit_width(hits.size())) + 1));
    size_t counts[kBuckets];
    std::fill_n(counts, buckets.count(), 0);
    for (const auto& hit : hits)
      counts[buckets.of(hit.distance)] += Weighted ? weights[hit.row] : 1;
    size_t bucket = 0;
    while (counts[bucket] < k) k -= counts[bucket++];
    const bool all_tie = buckets.shift == 0;
    if (all_tie ? Weighted : counts[bucket] - k < slack)
      return {buckets.top_of(bucket), UINT32_MAX};

    if (!narrowed) narrowed.reset(new Ranked<Key>[hits.size()]);
    Ranked<Key>*first = narrowed.get(), *end = first;
    for (const auto hit : hits) {
      *end = hit;
      end += buckets.of(hit.distance) == bucket;
    }
    hits = {first, end};
    if (Weighted || (!all_tie && hits.size() > kInsertionSortSize)) continue;
    if (!std::is_sorted(first, end)) std::nth_element(first, first + k - 1, end);
    return first[k - 1];
  }
}

// Puts the hit in order among those before `place`, which it may overwrite.
template <class Iterator, class Key>
void insert_in_order(Iterator begin, Iterator place, Ranked<Key> hit) {
  for (; place != begin && hit < place[-1]; --place) *place = place[-1];
  *place = hit;
}

}  // namespace

// Two rounds of counting take no branches, and leave few hits in one bucket.
template <class Key>
void sort_hits(std::span<Ranked<Key>> hits) {
  if (hits.size() <= kInsertionSortSize) {
    for (auto at = hits.begin(); at != hits.end(); ++at) insert_in_order(hits.begin(), at, *at);
    return;
  }
  if (std::is_sorted(hits.begin(), hits.end())) return;
  const Buckets<Key> buckets(hits, 2 * kRadixBits);
  if (buckets.count() == 1) return std::sort(hits.begin(), hits.end());
  const auto deal = [&](int shift, std::span<const Ranked<Key>> from, Ranked<Key>* to) {
    const auto digit = [&](Ranked<Key> hit) {
      return (buckets.of(hit.distance) >> shift) % kBuckets;
    };
    uint32_t next[kBuckets] = {};
    for (const auto& hit : from) ++next[digit(hit)];
    std::exclusive_scan(next, next + std::min(kBuckets, (buckets.count() >> shift) + 1), next, 0u);
    for (const auto& hit : from) to[next[digit(hit)]++] = hit;
  };
  std::vector<Ranked<Key>> other(hits.begin(), hits.end());
  if (buckets.count() > kBuckets) deal(0, hits, other.data());
  deal(buckets.count() > kBuckets ? kRadixBits : 0, other, hits.data());
  for (size_t i = 1; i < hits.size(); ++i) {
    if (!(hits[i] < hits[i - 1])) continue;
    const size_t bucket = buckets.of(hits[i].distance);
    size_t begin = i;
    while (begin && buckets.of(hits[begin - 1].distance) == bucket) --begin;
    while (i < hits.size() && buckets.of(hits[i].distance) == bucket) ++i;
    sort_hits(hits.subspan(begin, i - begin));
  }
}

template void sort_hits(std::span<Hit>);

void Tally::add(size_t n_results) {
  if ((count += n_results) <= most) return;
  std::string limit = std::to_string(most);
  for (size_t end = limit.size(); end > 3; end -= 3) limit.insert(end - 3, 1, ',');
  throw std::length_error("the search would return over " + limit +
                          " results; ask for fewer neighbours or pass fewer queries at a time");
}

template <class Key>
void Selection<Key>::add(std::span<const Ranked<Key>> candidates) {
  if (rule_.tally) {
    const size_t n_new = std::min(candidates.size(), rule_.k - n_counted_);
    n_counted_ += n_new;
    rule_.tally->add(n_new);
    if (!rule_.tally->keeps_rows) return;
  }
  hits_.insert(hits_.end(), candidates.begin(), candidates.end());
  if (hits_.size() >= trim_at_) trim(rule_.k / 4);
}

template <class Key>
bool Selection<Key>::insert(Ranked<Key> hit) {
  if (rule_.k > kMaxOrdered || rule_.tally) {
    const Key before = limit_.distance;
    add({&hit, 1});
    return limit_.distance != before;
  }
  hits_.reserve(rule_.k);
  if (hits_.size() < rule_.k) hits_.push_back(hit);
  insert_in_order(hits_.begin(), hits_.end() - 1, hit);
  if (hits_.size() == rule_.k) limit_ = hits_.back();
  return hits_.size() == rule_.k;
}

template <class Key>
void Selection<Key>::merge(const Selection& other) {
  hits_.insert(hits_.end(), other.hits_.begin(), other.hits_.end());
}

template <class Key>
void Selection<Key>::guess_limit(Key limit) {
  if (limit == rule_.kAnyDistance) return;
  limit_.distance = limit, guessed_ = true;
  // A good guess leaves so few rows that sorting them all is quicker than trimming first.
  trim_at_ = 2 * rule_.k;
  hits_.reserve(rule_.k + rule_.k / 2);
}

template <class Key>
bool Selection<Key>::is_settled() const {
  if (!guessed_ || !rule_.weights) return !guessed_ || hits_.size() >= rule_.k;
  size_t weight = 0;
  for (const auto& hit : hits_) weight += rule_.weights[hit.row];
  return weight >= rule_.k;
}

template <class Key>
void Selection<Key>::trim(size_t slack) {
  limit_ = rule_.weights ? find_kth<true, Key>(hits_, rule_.k, slack, rule_.weights)
                         : find_kth<false, Key>(hits_, rule_.k, slack, nullptr);
  const Ranked<Key> limit = limit_;
  size_t kept = 0;
  for (const auto hit : hits_) {
    hits_[kept] = hit;
    kept += (hit.distance < limit.distance) |
            ((hit.distance == limit.distance) & (hit.row <= limit.row));
  }
  hits_.resize(kept);
  trim_at_ = kept + std::max<size_t>(kept * 3 / 4, 8);
}

template <class Key>
typename Selection<Key>::Hits Selection<Key>::finish() {
  const bool sorts_first = rule_.sorted && (guessed_ || hits_.size() <= kInsertionSortSize);
  if (hits_.size() > rule_.k && !sorts_first) trim(0);
  if (rule_.sorted) sort_hits<Key>(hits_);
  if (hits_.size() > rule_.k && !rule_.weights) hits_.resize(rule_.k);
  return std::move(hits_);
}

template class Selection<uint32_t>;
template class Selection<uint64_t>;

}  // namespace hashldl
