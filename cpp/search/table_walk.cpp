#include "search/table_walk.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

constexpr size_t kQueued = 96, kPrefetchedEntries = 32, kComparedAtOnce = 256;
constexpr double kNanosecondsPerHit = 4;

// The next greater number with as many bits set.
uint64_t next_combination(uint64_t bits) {
  const uint64_t carried = bits + (bits & -bits);
  return carried | (bits ^ carried) >> (std::countr_zero(bits) + 2);
}

class TableWalk {
 public:
  TableWalk(const TableQueries& all, std::span<const size_t> queries,
            const SelectionRule<uint32_t>& rule, Workers& workers)
      : all_(all), k_(rule.k), workers_(workers) {
    const uint32_t radius = std::min<uint32_t>(rule.max_distance, uint32_t(shape_.n_bits));
    walkers_.reserve(queries.size());
    codes_.resize(queries.size() * n_words_);
    for (const size_t query : queries) {
      uint64_t* code = &codes_[walkers_.size() * n_words_];
      std::copy_n(all.codes + query * n_words_, n_words_, code);
      code[n_words_ - 1] &= low_bits(shape_.n_bits - 64 * (n_words_ - 1));
      walkers_.push_back({code, radius});
    }
  }

  std::vector<bool> fill(std::span<Selection<uint32_t>> selections) {
    for (uint32_t step = 0; take_step(step); ++step) {
      if (k_ >= all_.n_rows) continue;
      flush();
      for (Walker& walker : walkers_) tighten(walker);
    }
    flush();
    std::vector<bool> gave_up(walkers_.size());
    for (size_t i = 0; i < walkers_.size(); ++i) {
      gave_up[i] = walkers_[i].gave_up;
      if (!gave_up[i] && !walkers_[i].hits.empty()) selections[i].add(walkers_[i].hits);
    }
    return gave_up;
  }

 private:
  struct Walker {
    const uint64_t* code;
    uint32_t radius;
    bool gave_up = false;
    double spent = 0;
    size_t n_tightened = 0;
    std::vector<Hit> hits = {};
  };
  struct Lookup {
    Walker* walker;
    const CodeTables::Table* table;
    uint32_t step, key;
    Bucket bucket;
  };

  // Returns whether any query took it.
  bool take_step(uint32_t step) {
    const CodeTables::Table& table = all_.tables.tables()[step % shape_.n_tables];
    const size_t flips = step / shape_.n_tables;
    bool is_taken = false;
    for (Walker& walker : walkers_) {
      if (walker.gave_up || step > walker.radius) continue;
      walker.gave_up = walker.radius >= known_steps_ && step >= blind_steps_;
      if (walker.gave_up) continue;
      is_taken = true;
      uint32_t key;
      kernels_.keys(walker.code, n_words_, 1, table.bits, &key);
      uint64_t flipped = low_bits(flips);
      for (; !(flipped >> table.bits.width) && !walker.gave_up;
           flipped = next_combination(flipped)) {
        queue_[n_queued_] = {&walker, &table, step, uint32_t(key ^ flipped), {}};
        prefetch_bytes(&table.starts[key ^ flipped], 1);
        if (++n_queued_ == kQueued) flush();
        if (flips == 0) break;
      }
    }
    return is_taken;
  }

  void flush() {
    if (++n_flushes_ % 16 == 0) workers_.check_cancelled();
    const std::span<Lookup> lookups(queue_, std::exchange(n_queued_, 0));
    for (Lookup& lookup : lookups) open(lookup);
    for (size_t i = 0, fetched = 0; i < lookups.size(); ++i) {
      for (; n_words_ > 1 && fetched < std::min(i + 12, lookups.size()); ++fetched) {
        prefetch_codes(lookups[fetched].bucket);
      }
      if (lookups[i].bucket.size && !lookups[i].walker->gave_up) compare(lookups[i]);
    }
  }

  void open(Lookup& lookup) const {
    const CodeTables::Table& table = *lookup.table;
    const size_t start = table.starts[lookup.key], size = table.starts[lookup.key + 1] - start;
    const uint64_t* codes = table.codes + (n_words_ == 1 ? start : 0);
    const uint32_t* rows = table.rows + start;
    lookup.bucket = {codes, rows, size};
    Walker& walker = *lookup.walker;
    walker.spent += TableShape::kPerLookup + per_entry_ * double(size);
    const double share = walker.radius < known_steps_ ? 1 : 2 * kShareForBlindSteps;
    walker.gave_up |= walker.spent > share * all_.scan_cost;

    if (size == 0) return;
    const size_t last = std::min(size, kPrefetchedEntries) - 1;
    if (n_words_ == 1) {
      prefetch_bytes(codes, last * sizeof *codes);
      prefetch_bytes(codes + last, 1);
    }
    // Most hits are in the query's own buckets.
    if (n_words_ > 1 || lookup.step < shape_.n_tables) {
      prefetch_bytes(rows, 1);
      prefetch_bytes(rows + last, 1);
    }
  }

  void prefetch_codes(const Bucket& bucket) const {
    for (const uint32_t row : std::span(bucket.rows, std::min(bucket.size, kComparedAtOnce))) {
      prefetch_bytes(bucket.codes + row * n_words_, n_words_ * sizeof(uint64_t));
    }
  }

  void compare(const Lookup& lookup) {
    Walker& walker = *lookup.walker;
    const TableStep step{all_.tables.masks(), n_words_, shape_.n_tables, lookup.step};
    for (Bucket rest = lookup.bucket; rest.size;) {
      Hit hits[kComparedAtOnce];
      const Bucket part{rest.codes, rest.rows, std::min(rest.size, kComparedAtOnce)};
      rest = {rest.codes + (n_words_ == 1 ? part.size : 0), rest.rows + part.size,
              rest.size - part.size};
      if (n_words_ > 1) prefetch_codes(rest);
      const size_t count = kernels_.new_hits(walker.code, part, step, walker.radius, hits);
      Hit* end = std::remove_if(hits, hits + count, [&](Hit hit) {
        return hit.row >= all_.n_rows || !is_marked(all_.mask, hit.row);
      });
      if (count) walker.hits.insert(walker.hits.end(), hits, end);
      if (walker.hits.size() / 2 > k_ + kComparedAtOnce) tighten(walker);
      if (walker.radius >= known_steps_) walker.spent += kNanosecondsPerHit * double(count);
    }
  }

  // Once there are k hits, nothing beyond the k-th is wanted.
  void tighten(Walker& walker) const {
    std::vector<Hit>& hits = walker.hits;
    if (hits.size() < k_ || hits.size() == walker.n_tightened) return;
    std::nth_element(hits.begin(), hits.begin() + (k_ - 1), hits.end());
    hits.resize(walker.n_tightened = k_);
    walker.radius = hits.back().distance;
  }

  const TableQueries& all_;
  const size_t k_;
  Workers& workers_;
  const BucketKernels& kernels_ = bucket_kernels();
  const TableShape& shape_ = all_.tables.shape();
  const size_t n_words_ = words_for(shape_.n_bits);
  const double per_entry_ = shape_.per_entry();
  const uint32_t known_steps_ = shape_.steps_within(kShareForKnownSteps * all_.scan_cost);
  const uint32_t blind_steps_ =
      k_ < all_.n_rows ? shape_.steps_within(kShareForBlindSteps * all_.scan_cost) : 0;
  std::vector<uint64_t> codes_;  // The queries, without stray padding bits.
  std::vector<Walker> walkers_;
  Lookup queue_[kQueued];
  size_t n_queued_ = 0, n_flushes_ = 0;
};

}  // namespace

std::vector<bool> walk_tables(const TableQueries& all, std::span<const size_t> queries,
                              const SelectionRule<uint32_t>& rule,
                              std::span<Selection<uint32_t>> selections, Workers& workers) {
  return TableWalk(all, queries, rule, workers).fill(selections);
}

}  // namespace hashldl
