#include "duplicates/code_space.hpp"

#include <algorithm>
#include <random>

#include "core/row_table.hpp"
#include "duplicates/pigeonholes.hpp"
#include "search/code_tables.hpp"
#include "search/count_order.hpp"
#include "search/jaccard.hpp"
#include "search/range_scan.hpp"

namespace hashldl {
namespace {

// A block of long codes comes from memory once for this many queries.
constexpr size_t kBatch = 1024;
constexpr size_t kSampledPairs = 4096;
constexpr double kNanosecondsPerPair = 15;

class CodeSpace final : public Space {
 public:
  CodeSpace(const BlockStore& store, CodeMetric metric, double radius, Workers& workers)
      : Space(store.n_rows(), workers),
        n_bits_(store.n_bits()),
        metric_(metric),
        limit_(code_limit(radius, metric, n_bits_)),
        codes_(read_all(store, workers)) {}

  void join(RowList rows, const PairSink& sink) override { find(rows, nullptr, sink); }
  void cross(RowList a, RowList b, const PairSink& sink) override { find(a, &b, sink); }

  void count_among(RowList rows, const uint32_t* weights, uint32_t* counts) override {
    if (!is_crowded(rows, rows)) return Space::count_among(rows, weights, counts);
    count_by_scan(rows, rows, weights, counts);
    for (const uint32_t row : rows) counts[row] -= weights[row];
  }

  void count_between(RowList a, RowList b, const uint32_t* weights, uint32_t* counts) override {
    if (!is_crowded(a, b)) return Space::count_between(a, b, weights, counts);
    count_by_scan(a, b, weights, counts);
    count_by_scan(b, a, weights, counts);
  }

  void find_twins(RowList rows, uint32_t* twins) override {
    constexpr size_t kAhead = 16;
    RowTable table(rows.size(), n_words_);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i % 4096 == 0) workers.check_cancelled();
      if (i + kAhead < rows.size()) table.prefetch(code(rows[i + kAhead]));
      uint32_t& first = table.slot(codes_.get(), code(rows[i]));
      if (first == RowTable::kMissing) first = rows[i];
      twins[rows[i]] = first;
    }
  }

  uint64_t key(uint32_t a, uint32_t b) const override {
    const uint32_t differing = kernels_.count_differing(code(a), code(b), n_words_);
    if (metric_ == CodeMetric::kHamming) return differing;
    const uint32_t ones =
        kernels_.count_ones(code(a), n_words_) + kernels_.count_ones(code(b), n_words_);
    return jaccard_key(differing, (ones + differing) / 2);
  }

  double distance(uint64_t key) const override {
    return metric_ == CodeMetric::kHamming ? double(key) : jaccard_distance(uint32_t(key));
  }

  bool is_close(uint64_t key) const override { return key <= limit_; }

  // A Jaccard key is rounded down.
  bool is_half_radius(uint64_t key) const override {
    return 2 * (key + (metric_ == CodeMetric::kJaccard)) <= limit_;
  }

 private:
  const uint64_t* code(size_t row) const { return &codes_[row * n_words_]; }

  size_t threads_for(size_t n_queries, size_t n_scanned) const {
    return workers.threads_for(
        scan_cost(double(n_queries), double(n_queries * n_scanned), n_bits_));
  }

  void find(RowList a, const RowList* b, const PairSink& sink) {
    if (a.empty() || (b && b->empty())) return;
    // At a radius of 0 the two metrics agree, in their keys too.
    if (metric_ == CodeMetric::kHamming || limit_ == 0) {
      join_by_pigeonholes(*this, codes_.get(), n_bits_, limit_, a, b, sink);
    } else {
      find_by_count(a, b, sink);
    }
  }

  // Among one list, each row looks only at those that come later in the order of bit counts.
  void find_by_count(RowList a, const RowList* b, const PairSink& sink) {
    const bool swaps = b && b->size() < a.size();
    const CountOrder base(codes_.get(), n_bits_, b && !swaps ? *b : a, workers);
    const RowList queries = !b ? base.rows() : swaps ? *b : a;
    const Probes probes = code_probes(codes_.get(), n_rows, n_bits_, metric_);
    const size_t n_batches = ceil_div(queries.size(), kBatch);
    std::mutex turn;
    workers.run(n_batches, threads_for(queries.size(), base.n_rows()), [&](size_t task, size_t) {
      std::vector<RangeQuery> batch;
      for (size_t i = task * kBatch; i < std::min(queries.size(), (task + 1) * kBatch); ++i) {
        const RowRange places = base.places_within(code(queries[i]), limit_);
        batch.push_back({queries[i], {b ? places.begin : i + 1, places.end}});
      }
      PairBuffer found(sink, turn);
      scan_ranges(base.store(), probes, batch, limit_, workers, [&](size_t i, std::span<Hit> hits) {
        for (const auto [key, place] : hits) {
          const uint32_t query = uint32_t(batch[i].query), row = base.rows()[place];
          found.add(swaps ? Pair{row, query, key} : Pair{query, row, key});
        }
      });
      found.flush();
      const double left = 1 - double(task) / double(n_batches);
      if (!b) report(1 - left * left, a.size());
    });
  }

  // Whether handling the close pairs one by one would take longer than scanning all, both ways.
  bool is_crowded(RowList a, RowList b) const {
    if (a.empty() || b.empty()) return false;
    size_t n_close = 0;
    std::mt19937_64 random;
    for (size_t i = 0; i < kSampledPairs; ++i) {
      const uint32_t first = a[random() % a.size()], second = b[random() % b.size()];
      n_close += first != second && key(first, second) <= limit_;
    }
    const double per_pair = 2 * block_nanoseconds(n_bits_, metric_) / kBlockRows;
    return double(n_close) * kNanosecondsPerPair > kSampledPairs * per_pair;
  }

  // The code with each bit as most of these rows have it. Flipping its bits in all codes changes no
  // Hamming distance, and leaves those of a crowd with few planes to add up.
  std::vector<uint64_t> centre_of(RowList rows) const {
    constexpr size_t kVoters = 63;
    std::vector<uint64_t> centre(n_words_);
    for (size_t j = 0; metric_ == CodeMetric::kHamming && j < n_bits_; ++j) {
      size_t votes = 0;
      for (size_t i = 0; i < kVoters; ++i)
        votes += code(rows[i * rows.size() / kVoters])[j / 64] >> j % 64 & 1;
      centre[j / 64] |= uint64_t{2 * votes > kVoters} << j % 64;
    }
    return centre;
  }

  // The scan counts a row once, so it takes the rows with each binary digit of a weight in turn.
  void count_by_scan(RowList queries, RowList rows, const uint32_t* weights, uint32_t* counts) {
    const std::vector<uint64_t> centre = centre_of(rows);
    std::vector<uint64_t> centred;
    for (const RowList list : {queries, rows}) {
      for (const uint32_t row : list) {
        for (size_t w = 0; w < n_words_; ++w) centred.push_back(code(row)[w] ^ centre[w]);
      }
    }
    const Probes probes = code_probes(centred.data(), queries.size(), n_bits_, metric_);
    for (int digit = 0; digit < 32; ++digit) {
      std::vector<uint32_t> chosen;
      for (size_t i = 0; i < rows.size(); ++i) {
        if (weights[rows[i]] >> digit & 1) chosen.push_back(uint32_t(queries.size() + i));
      }
      if (chosen.empty()) continue;
      const CountOrder base(centred.data(), n_bits_, chosen, workers);
      const auto count_batch = [&](size_t task, size_t) {
        std::vector<RangeQuery> batch;
        for (size_t i = task * kBatch; i < std::min(queries.size(), (task + 1) * kBatch); ++i) {
          batch.push_back({i, {n_surely_close(base, &centred[i * n_words_]), chosen.size()}});
        }
        const auto found = count_in_ranges(base.store(), probes, batch, limit_, workers);
        for (size_t i = 0; i < batch.size(); ++i) {
          counts[queries[batch[i].query]] += uint32_t((batch[i].rows.begin + found[i]) << digit);
        }
      };
      workers.run(ceil_div(queries.size(), kBatch), threads_for(queries.size(), chosen.size()),
                  count_batch);
    }
  }

  // Two codes are no more bits apart than they have set in all. Only whole blocks are counted.
  size_t n_surely_close(const CountOrder& base, const uint64_t* query) const {
    const uint32_t ones = kernels_.count_ones(query, n_words_);
    if (metric_ != CodeMetric::kHamming || ones > limit_) return 0;
    return base.n_with_at_most(limit_ - ones) / kBlockRows * kBlockRows;
  }

  const size_t n_bits_, n_words_ = words_for(n_bits_);
  const CodeMetric metric_;
  const uint32_t limit_;
  const std::shared_ptr<uint64_t[]> codes_;
  const BucketKernels& kernels_ = bucket_kernels();
};

}  // namespace

std::unique_ptr<Space> code_space(const BlockStore& store, CodeMetric metric, double radius,
                                  Workers& workers) {
  return std::make_unique<CodeSpace>(store, metric, radius, workers);
}

}  // namespace hashldl
