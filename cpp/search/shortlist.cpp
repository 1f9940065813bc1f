#include "search/shortlist.hpp"

namespace hashldl {
namespace {

constexpr size_t kFewestSorted = 64;
constexpr size_t kFewestFinds = 10;  // That measuring is judged by.
// Estimates that are mostly noise would mislead expected_misses(), but they scatter the finds.
constexpr double kMaxLateness = 0.3;
// Scanning again for more hits is dear, so it takes this many times the misses that are allowed.
constexpr double kShortfall = 6;
// How far ahead the rows' numbers and their vectors are fetched.
constexpr size_t kHitsAhead = 48, kRowsAtOnce = 32, kBytesAhead = 4096, kMostRowsAhead = 12;

}  // namespace

void Shortlist::start(std::span<Hit> hits, std::span<const RowRun> runs,
                      CellModel::Conversion from_frame) {
  hits_ = hits, runs_ = runs, from_frame_ = from_frame;
  n_sorted_ = n_read_ = n_fetched_ = n_within_reach_ = 0;
  rows_.resize(hits.size()), listed_.clear(), measured_.clear();
  listed_.reserve(hits.size()), measured_.reserve(hits.size());
  if (job_.model.n_copies > 1) seen_ = RowTable(hits.size(), 1);
  errors_ = {};
  nearest_ = Selection<uint64_t>({std::max(job_.k, kFewestFinds)});
}

// Most queries never reach the later hits.
void Shortlist::sort_more() {
  std::span<Hit> next = hits_.subspan(n_sorted_);
  const size_t count = std::max(kFewestSorted, n_sorted_ / 2);
  if (next.size() > 3 * count / 2) {
    const uint32_t bound =
        ordering_kernels().find_bound(next.data(), next.size(), count, count / 4);
    size_t n_within = 0;
    for (Hit& hit : next) {
      const bool is_within = hit.distance <= bound;
      std::swap(hit, next[n_within]);
      n_within += is_within;
    }
    next = next.first(n_within);
  }
  sort(next);
  n_sorted_ += next.size();
  for (const Hit& hit : next.first(std::min(kHitsAhead, next.size())))
    prefetch_bytes(row_of(hit), 1);
}

void Shortlist::list_up_to(size_t depth) {
  for (; listed_.size() < depth && n_read_ < hits_.size(); ++n_read_) {
    if (n_read_ == n_sorted_) sort_more();
    if (n_read_ + kHitsAhead < n_sorted_) prefetch_bytes(row_of(hits_[n_read_ + kHitsAhead]), 1);
    const Hit hit = hits_[n_read_];
    const uint32_t row = *row_of(hit);
    if (row >= job_.cells.n_rows) throw std::invalid_argument("the index is damaged");
    if (job_.model.n_copies > 1) {
      rows_[n_read_] = row;
      uint32_t& slot = seen_.slot(rows_.data(), &rows_[n_read_]);
      if (slot != RowTable::kMissing) continue;
      slot = uint32_t(n_read_);
    }
    listed_.push_back({hit.distance, row});
    n_within_reach_ += hit.distance == 0;
  }
}

void Shortlist::take_estimates() {
  list_up_to(job_.k);
  for (const Hit& hit : listed_) {
    const double estimate = from_frame_.offset + from_frame_.unit * float_of(hit.distance);
    nearest_.offer({key_of(job_.model.by_product ? estimate : std::max(estimate, 0.0)), hit.row});
  }
}

double Shortlist::in_frame(Neighbour found) const {
  return (distance_of(found.distance) - from_frame_.offset) / from_frame_.unit;
}

// It fetches past the depth, since the next call would otherwise start by waiting.
void Shortlist::measure_up_to(size_t depth, const double* query) {
  const VectorStore& base = job_.exact.base;
  const size_t bytes = std::min(base.row_bytes(base.segments()[0].element), kBytesAhead);
  const size_t n_ahead = std::min(1 + kBytesAhead / bytes, kMostRowsAhead);
  const auto vector_of = [&](size_t i) {
    return base.vector(base.segment_of(listed_[i].row), listed_[i].row);
  };
  for (size_t i = measured_.size(); i < depth; ++i) {
    if (i % kBlockRows == kBlockRows - 1) job_.workers.check_cancelled();
    if (const size_t first = listed_.size(); i + n_ahead >= first) {
      list_up_to(first + (first ? kRowsAtOnce / 2 : kRowsAtOnce));
      const void* starts[kRowsAtOnce];
      for (size_t j = first; j < listed_.size(); ++j) starts[j - first] = vector_of(j);
      prefetch_pages({starts, listed_.size() - first});
    }
    for (; n_fetched_ < std::min(i + 1 + n_ahead, listed_.size()); ++n_fetched_)
      prefetch_bytes(vector_of(n_fetched_), bytes);
    if (i == listed_.size()) return;
    const auto [key, row] = listed_[i];
    const VectorStore::Segment& segment = base.segment_of(row);
    const Neighbour found =
        job_.exact.measure(query, base.vector(segment, row), segment.element, row);
    measured_.push_back(found);
    nearest_.offer(found);
    if (key) errors_.add(in_frame(found) - float_of(key));
  }
}

bool Shortlist::is_enough(double miss) {
  const size_t count = measured_.size();
  if (count <= n_within_reach_) return false;
  const auto finds = nearest_.best();
  const Neighbour last = *std::max_element(finds.begin(), finds.end());
  const double middle = float_of(listed_[(n_within_reach_ + count) / 2].distance);
  const double edge = float_of(listed_[count - 1].distance);
  if (!(errors_.expected_misses(middle, edge, in_frame(last)) <= miss * double(finds.size())))
    return false;
  TypicalPlace place;
  for (size_t i = 0; i < count; ++i) {
    if (!(last < measured_[i])) place.add(i + 1);
  }
  return place.lateness(count) <= kMaxLateness;
}

bool Shortlist::measure_enough(const double* query, double miss, double most) {
  size_t depth = nearest_.k() * 5 / 4 + 8;
  depth += std::ranges::count(hits_, 0u, &Hit::distance);
  for (;; depth += depth / 4) {
    measure_up_to(depth, query);
    if (measured_.size() == listed_.size()) return is_enough(kShortfall * miss);
    if (is_enough(miss)) return true;
    if (double(measured_.size()) > most) return false;
  }
}

std::vector<Neighbour> Shortlist::finish(const double* query) {
  // The newest rows have no cell yet.
  listed_.clear();
  for (uint32_t row = uint32_t(job_.cells.n_rows); row < job_.exact.base.n_rows(); ++row) {
    if (is_marked(job_.candidates.mask.get(), row)) listed_.push_back({0, row});
  }
  job_.exact.rerank(query, listed_, job_.workers, [&](Neighbour found) { nearest_.offer(found); });
  std::vector<Neighbour> found = nearest_.finish();
  found.resize(std::min(job_.k, found.size()));
  return found;
}

}  // namespace hashldl
