#include "search/scan.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "search/batch.hpp"

namespace hashldl {
namespace {

// A batch of queries shares each tile. Its candidates should stay in the second-level cache.
constexpr size_t kMaxBatch = 256, kMinBatch = 32, kCandidatesPerBatch = 1 << 17;
// Each part of a split base finds its own top k, which costs little only with this many rows per k.
constexpr size_t kRowsPerNeighbourToSplit = 16384;
// The pilot scan reads one run of blocks in this many.
constexpr size_t kPilotStride = 16;
constexpr size_t kSampleBytes = 512 << 10;
constexpr double kNanosecondsPerHit = 20, kNanosecondsPerKthBlock = 20;

// Fetching a block from memory costs as much as a few queries do.
double nanoseconds_per_block(const Queries& queries, size_t count) {
  return double(count + 3) * queries.nanoseconds_per_block;
}

// Selects for some of the queries among some of the blocks.
//
// Keeping the best k of n rows as they come takes about k ln(n / k) candidates, most of them in
// vain. So a sample of the blocks first suggests a limit that a few more than k rows meet. The
// rare query that then finds too few is scanned again without it, and results are exact either way.
class PartScan {
 public:
  PartScan(const BlockStore& store, const uint64_t* mask, const Queries& queries,
           const SelectionRule& rule, Workers& workers, size_t begin, size_t end)
      : store_(store),
        mask_(mask),
        queries_(queries),
        rule_(rule),
        workers_(workers),
        begin_(begin),
        end_(end) {}

  std::vector<Selection> select(size_t first, size_t count) {
    for (size_t i = 0; i < count; ++i) probes_.push_back(queries_.prepare(first + i));
    std::vector<Selection> selections(count, Selection(rule_));
    const bool guessed = guess_limits(selections);
    Batch all = batch_of(selections);
    run(all, begin_, end_, true);
    if (!guessed) return selections;

    Batch short_ones(queries_.unpacking);
    for (size_t i = 0; i < count; ++i) {
      if (selections[i].is_settled()) continue;
      selections[i] = Selection(rule_);
      short_ones.add(*probes_[i], selections[i]);
    }
    if (short_ones.size()) run(short_ones, begin_, end_, true);
    return selections;
  }

 private:
  Batch batch_of(std::vector<Selection>& selections) const {
    Batch batch(queries_.unpacking);
    for (size_t i = 0; i < selections.size(); ++i) batch.add(*probes_[i], selections[i]);
    return batch;
  }

  void run(Batch& batch, size_t begin, size_t end, bool may_gather) const {
    // A radius gives no size in advance, so its results are counted as they come.
    const bool unbounded = std::min(rule_.k, store_.n_rows()) * batch.size() > kMaxResults;
    const double cost = may_gather ? double(batch.size()) * queries_.nanoseconds_per_block : 0;
    for_each_tile(store_, mask_, begin, end, batch.size(), cost, [&](const Tile& tile) {
      workers_.check_cancelled();
      batch.scan(tile);
      if (unbounded) check_results(batch.n_hits());
    });
  }

  bool guess_limits(std::vector<Selection>& selections) const {
    if (rule_.max_distance != UINT32_MAX || rule_.k >= (end_ - begin_) * kBlockRows) return false;
    return queries_.finds_kth ? guess_from_kth(selections) : guess_from_pilot(selections);
  }

  size_t rank_in_sample(size_t n_sampled) const {
    return safe_rank(rule_.k, double(n_sampled) / double(end_ - begin_));
  }

  bool guess_from_kth(std::vector<Selection>& selections) const {
    // Doubling the sample saves about k hits. Each query reads it alone, so it must stay in cache.
    const double per_block =
        kNanosecondsPerKthBlock +
        nanoseconds_per_block(queries_, selections.size()) / double(selections.size());
    const size_t n_full = std::min(end_, store_.n_rows() / kBlockRows) - begin_;
    const size_t count =
        std::min({n_full, kMaxSampledBlocks, blocks_per_tile(store_.block_words(), kSampleBytes),
                  size_t(double(rule_.k) * kNanosecondsPerHit / per_block)});
    if (count < 2) return false;
    std::vector<SampledBlock> sample(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t block = begin_ + (2 * i + 1) * n_full / (2 * count);
      sample[i] = {store_.run_from(block).blocks, mask_ ? mask_ + block * kPlaneWords : nullptr};
    }
    for (size_t i = 0; i < selections.size(); ++i) {
      selections[i].guess_limit(probes_[i]->kth_distance(sample, rank_in_sample(count)));
    }
    return true;
  }

  bool pilot_pays() const {
    const double n_blocks = double(end_ - begin_), k = double(rule_.k);
    if (n_blocks < kPilotStride || k < kPilotStride || 8 * k > n_blocks * kBlockRows) return false;
    const double saved = k * (std::log(n_blocks * kBlockRows / k) - 2.5) * kNanosecondsPerHit;
    const double spent =
        2 * n_blocks / kPilotStride * nanoseconds_per_block(queries_, probes_.size());
    return saved * double(probes_.size()) > spent * (mask_ ? 8 : 1);
  }

  bool guess_from_pilot(std::vector<Selection>& selections) const {
    if (!pilot_pays()) return false;
    const size_t n_blocks = end_ - begin_, length = std::clamp<size_t>(n_blocks / 256, 1, 4);
    const size_t n_runs = n_blocks / (length * kPilotStride), stride = n_blocks / n_runs;
    const size_t pilot_k = rank_in_sample(n_runs * length);
    std::vector<Selection> pilots(selections.size(), Selection({.k = pilot_k}));
    Batch batch = batch_of(pilots);
    for (size_t i = 0, start = begin_ + stride / 2; i < n_runs; ++i, start += stride) {
      run(batch, start, start + length, false);
    }
    for (size_t i = 0; i < pilots.size(); ++i) {
      const std::vector<Hit> nearest = pilots[i].finish();
      if (nearest.size() == pilot_k) selections[i].guess_limit(nearest.back().distance);
    }
    return true;
  }

  const BlockStore& store_;
  const uint64_t* mask_;
  const Queries& queries_;
  const SelectionRule& rule_;
  Workers& workers_;
  size_t begin_, end_;
  std::vector<std::unique_ptr<Probe>> probes_;
};

}  // namespace

void check_results(size_t count) {
  if (count <= kMaxResults) return;
  throw std::length_error(
      "the search would return over 1,000,000,000 results; "
      "ask for fewer neighbours or pass fewer queries at a time");
}

void scan(const BlockStore& store, const uint64_t* mask, const Queries& queries,
          const SelectionRule& rule, Workers& workers, const Deliver& deliver) {
  if (queries.count == 0) return;
  const size_t n_blocks = store.n_blocks();
  const size_t expected_hits = rule.k < store.n_rows() ? rule.k : 1;
  const size_t n_threads = workers.threads_for(
      double(n_blocks) * nanoseconds_per_block(queries, queries.count) +
      double(queries.count) * (200 + kNanosecondsPerHit * double(expected_hits)));
  const size_t max_batch = std::clamp(kCandidatesPerBatch / expected_hits, kMinBatch, kMaxBatch);

  const auto select = [&](size_t first, size_t count, size_t begin, size_t end) {
    return PartScan(store, mask, queries, rule, workers, begin, end).select(first, count);
  };

  const bool split_base = n_threads > 1 && queries.count <= max_batch &&
                          (queries.count < n_threads ||
                           store.n_rows() / n_threads >= kRowsPerNeighbourToSplit * expected_hits);
  if (!split_base) {
    // A base that stays in cache needs no large batch, and small ones keep all threads busy.
    const bool is_small = n_blocks <= blocks_per_tile(store.block_words(), 2 * kSampleBytes);
    const size_t most = is_small && n_threads > 1 ? kMinBatch : max_batch;
    const size_t n_batches = ceil_div(queries.count, most * n_threads) * n_threads;
    const size_t batch = ceil_div(queries.count, n_batches);
    workers.run(ceil_div(queries.count, batch), n_threads, [&](size_t task, size_t) {
      size_t query = task * batch;
      for (Selection& found : select(query, std::min(batch, queries.count - query), 0, n_blocks)) {
        deliver(query++, found.finish());
      }
    });
    return;
  }

  std::vector<std::vector<Selection>> parts(n_threads);
  workers.run(n_threads, n_threads, [&](size_t part, size_t) {
    parts[part] =
        select(0, queries.count, n_blocks * part / n_threads, n_blocks * (part + 1) / n_threads);
  });
  for (size_t query = 0; query < queries.count; ++query) {
    workers.check_cancelled();
    for (size_t part = 1; part < n_threads; ++part) parts[0][query].merge(parts[part][query]);
    deliver(query, parts[0][query].finish());
  }
}

}  // namespace hashldl
