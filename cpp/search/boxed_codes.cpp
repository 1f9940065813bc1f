#include "search/boxed_codes.hpp"

#include <algorithm>

#include "kernels/codes/buckets.hpp"
#include "search/code_probes.hpp"
#include "search/tiles.hpp"

namespace hashldl {
namespace {

constexpr size_t kPivotSample = 64, kTrialQueries = 16, kQueriesPerTask = 64;
constexpr size_t kUsualBlocks = 8;

// Halves the rows at a block's edge, across their widest direction, until each part is a block.
void arrange(std::span<Hit> rows, const uint64_t* codes, size_t n_words, Workers& workers) {
  if (rows.size() <= kBlockRows) return;
  workers.check_cancelled();
  std::vector<uint64_t> differing(n_words);
  const auto distance = [&, count = bucket_kernels().count_ones](uint32_t a, uint32_t b) {
    for (size_t w = 0; w < n_words; ++w)
      differing[w] = codes[a * n_words + w] ^ codes[b * n_words + w];
    return uint32_t(count(differing.data(), n_words));
  };
  const auto far_from = [&](uint32_t row) {
    Hit farthest{0, row};
    for (size_t i = 0; i < rows.size(); i += rows.size() / kPivotSample)
      farthest = std::max(farthest, Hit{distance(row, rows[i].row), rows[i].row});
    return farthest.row;
  };
  const uint32_t one_end = far_from(rows[0].row), other_end = far_from(one_end);
  for (Hit& hit : rows)
    hit.distance = kMaxBits + distance(hit.row, one_end) - distance(hit.row, other_end);
  const size_t half = rows.size() / kBlockRows / 2 * kBlockRows;
  std::nth_element(rows.begin(), rows.begin() + half, rows.end());
  arrange(rows.first(half), codes, n_words, workers);
  arrange(rows.subspan(half), codes, n_words, workers);
}

// Many tie, and come in no order. Sorting by row first leaves those nothing more to do.
std::vector<Hit> in_order(std::vector<Hit> hits) {
  for (int turn = 0; turn < 2; ++turn) {
    for (Hit& hit : hits) std::swap(hit.distance, hit.row);
    sort_hits<uint32_t>(hits);
  }
  return hits;
}

BlockRun block_at(const BlockStore& store, size_t block) {
  return {store.run_from(block).blocks, 1, store.block_words(), nullptr,
          uint32_t(block * kBlockRows)};
}

}  // namespace

BoxedCodes::BoxedCodes(const BlockStore& codes, Workers& workers)
    : store_(codes.n_bits()), rows_(codes.n_rows() / kBlockRows * kBlockRows) {
  const size_t n_words = words_for(n_bits());
  std::iota(rows_.begin(), rows_.end(), 0);
  std::vector<uint64_t> given(n_rows() * n_words), ordered(given.size());
  codes.read(rows_, workers, given.data());
  std::vector<Hit> order(n_rows());
  for (const uint32_t row : rows_) order[row].row = row;
  arrange(order, given.data(), n_words, workers);

  for (size_t i = 0; i < n_rows(); ++i) {
    rows_[i] = order[i].row;
    const uint64_t* code = &given[rows_[i] * n_words];
    std::copy_n(code, n_words, &ordered[i * n_words]);
    if (i % kBlockRows == 0) {
      samples_.insert(samples_.end(), code, code + n_words);
      for (size_t w = 0; w < n_words; ++w) agreed_.push_back(low_bits(n_bits() - 64 * w));
    }
    const size_t box = i / kBlockRows * n_words;
    for (size_t w = 0; w < n_words; ++w) agreed_[box + w] &= ~(code[w] ^ samples_[box + w]);
  }
  store_ = store_.appended(ordered.data(), n_rows(), workers);
}

BoxedCodes::Candidates BoxedCodes::candidates(const uint64_t* query, const Probe& probe,
                                              size_t k) const {
  const size_t n_words = words_for(n_bits()), n_blocks = store_.n_blocks();
  std::vector<uint64_t> differing(agreed_.size());
  for (size_t box = 0; box < agreed_.size(); box += n_words) {
    for (size_t w = 0; w < n_words; ++w)
      differing[box + w] = (query[w] ^ samples_[box + w]) & agreed_[box + w];
  }
  const auto count_ones = bucket_kernels().count_ones;
  std::vector<Hit> blocks(n_blocks);
  for (uint32_t i = 0; i < n_blocks; ++i)
    blocks[i] = {uint32_t(count_ones(&differing[i * n_words], n_words)), i};

  const size_t n_nearest = std::min({n_blocks, kMaxSampledBlocks, 2 + 3 * k / kBlockRows});
  std::partial_sort(blocks.begin(), blocks.begin() + n_nearest, blocks.end());
  SampledBlock nearest[kMaxSampledBlocks];
  for (size_t i = 0; i < n_nearest; ++i)
    nearest[i] = {store_.run_from(blocks[i].row).blocks, nullptr};
  const uint32_t limit = probe.kth_distance({nearest, n_nearest}, k);
  std::erase_if(blocks, [&](Hit block) { return block.distance > limit; });
  return {std::move(blocks), limit};
}

double BoxedCodes::share_scanned(size_t k) const {
  const size_t n_blocks = store_.n_blocks();
  if (n_blocks == 0) return 1;
  const Probes probes = code_probes(samples_.data(), n_blocks, n_bits(), CodeMetric::kHamming);
  size_t count = 0;
  for (size_t i = 0; i < kTrialQueries; ++i) {
    const size_t block = i * n_blocks / kTrialQueries;
    const uint64_t* query = &samples_[block * words_for(n_bits())];
    count += candidates(query, *probes.prepare(block), k).blocks.size();
  }
  return double(count) / double(kTrialQueries * n_blocks);
}

void BoxedCodes::search(const BlockStore& codes, const uint64_t* queries, size_t n_queries,
                        const SelectionRule<uint32_t>& rule, Workers& workers,
                        const Deliver<uint32_t>& deliver) const {
  const Probes probes = code_probes(queries, n_queries, n_bits(), CodeMetric::kHamming);
  const double per_query = kUsualBlocks * probes.nanoseconds_per_block + 20.0 * double(rule.k);
  SelectionRule<uint32_t> unsorted = rule;
  unsorted.sorted = false;
  const auto search_some = [&](size_t task, size_t) {
    const size_t end = std::min(n_queries, (task + 1) * kQueriesPerTask);
    for (size_t query = task * kQueriesPerTask; query < end; ++query) {
      workers.check_cancelled();
      const auto probe = probes.prepare(query);
      const auto [blocks, limit] =
          candidates(queries + query * words_for(n_bits()), *probe, rule.k);
      Selection<uint32_t> nearest(unsorted);
      nearest.guess_limit(limit);
      for (const auto [distance, block] : blocks) {
        if (distance <= nearest.limit())
          scan_run(block_at(store_, block), rows_.data(), *probe, nearest);
      }
      for_each_tile(codes, nullptr, store_.n_blocks(), codes.n_blocks(), 1, 0,
                    [&](const Tile& tile) { scan_run(tile.run, tile.rows, *probe, nearest); });
      deliver(query, in_order(nearest.finish()));
    }
  };
  workers.run(ceil_div(n_queries, kQueriesPerTask),
              workers.threads_for(double(n_queries) * per_query), search_some);
}

}  // namespace hashldl
