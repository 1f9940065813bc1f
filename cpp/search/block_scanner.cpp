#include "search/block_scanner.hpp"

#include "search/tiles.hpp"

namespace hashldl {
namespace {

constexpr size_t kMinBatch = 32, kMaxBatch = 256, kSinkHits = 512;
constexpr size_t kCachedBytes = 512 << 10;
constexpr double kNanosecondsPerHit = 20, kNanosecondsPerKthBlock = 20;
// Fetching a block from memory costs as much as a few queries do.
constexpr double kQueriesPerFetch = 3;

class BlockBatch final : public Batch<uint32_t> {
 public:
  BlockBatch(const BlockStore& store, const uint64_t* mask, const Probes& probes,
             std::span<const size_t> queries, Workers& workers)
      : store_(store), mask_(mask), kind_(probes), workers_(workers) {
    for (const size_t query : queries) probes_.push_back(probes.prepare(query));
    if (const size_t words = probes.unpacking.block_words) {
      unpacked_blocks_ = blocks_per_tile(words);
      unpacked_ = allocate<uint64_t>(unpacked_blocks_ * words);
    }
  }

  void scan(RowRange rows, Selections selections, bool is_sample) override {
    const double cost = is_sample ? 0 : double(probes_.size()) * kind_.nanoseconds_per_block;
    for_each_tile(store_, mask_, rows.begin / kBlockRows, ceil_div(rows.end, kBlockRows),
                  probes_.size(), cost, [&](const Tile& tile) { scan_tile(tile, selections); });
  }

  bool guess_limits(RowRange rows, Selections selections) override {
    if (!kind_.finds_kth) return false;
    // Doubling the sample saves about k hits. Each query reads it alone, so it must stay in cache.
    const double per_block =
        kNanosecondsPerKthBlock +
        kind_.nanoseconds_per_block * (1 + kQueriesPerFetch / double(probes_.size()));
    const size_t k = selections[0].k(), n_full = rows.size() / kBlockRows;
    const size_t count =
        std::min({n_full, kMaxSampledBlocks, blocks_per_tile(store_.block_words(), kCachedBytes),
                  size_t(double(k) * kNanosecondsPerHit / per_block)});
    if (count < 2) return true;
    std::vector<SampledBlock> sample(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t block = rows.begin / kBlockRows + (2 * i + 1) * n_full / (2 * count);
      sample[i] = {store_.run_from(block).blocks, mask_ ? mask_ + block * kPlaneWords : nullptr};
    }
    const size_t rank = safe_rank(k, double(count * kBlockRows) / double(rows.size()));
    for (size_t i = 0; i < selections.size(); ++i) {
      selections[i].guess_limit(probes_[i]->kth_distance(sample, rank));
    }
    return true;
  }

 private:
  void scan_tile(const Tile& tile, Selections selections) {
    workers_.check_cancelled();
    if (tile.run.n_blocks == 0) return;
    const size_t step = unpacked_ ? unpacked_blocks_ : tile.run.n_blocks;
    Prefetcher prefetcher(tile, probes_.size() * ceil_div(tile.run.n_blocks, step));
    for (BlockRun rest = tile.run; rest.n_blocks;) {
      const BlockRun run = unpacked_ ? unpack(rest) : rest;
      for (size_t i = 0; i < probes_.size(); ++i) {
        prefetcher.step();
        scan_run(run, tile.rows, *probes_[i], selections[i]);
      }
      advance(rest, run.n_blocks);
    }
  }

  BlockRun unpack(const BlockRun& run) {
    const auto& [words, unpack_block] = kind_.unpacking;
    const size_t count = std::min(unpacked_blocks_, run.n_blocks);
    for (size_t i = 0; i < count; ++i) {
      unpack_block(run.blocks + i * run.block_words, &unpacked_[i * words]);
    }
    return {unpacked_.get(), count, words, run.mask, run.first_row};
  }

  const BlockStore& store_;
  const uint64_t* mask_;
  const Probes& kind_;
  Workers& workers_;
  std::vector<std::unique_ptr<Probe>> probes_;
  size_t unpacked_blocks_ = 0;
  std::shared_ptr<uint64_t[]> unpacked_;
};

}  // namespace

void scan_run(BlockRun run, const uint32_t* rows, Probe& probe, Selection<uint32_t>& selection) {
  Hit hits[kSinkHits + kBlockRows];
  while (run.n_blocks) {
    const auto limit = selection.limit(rows ? rows[run.first_row] : run.first_row);
    if (!limit) return;
    HitSink sink{hits, 0, std::min(selection.room(), kSinkHits), selection.k()};
    advance(run, probe.scan(run, *limit, sink));
    for (size_t i = 0; rows && i < sink.count; ++i) hits[i].row = rows[hits[i].row];
    if (sink.count) selection.add({hits, sink.count});
  }
}

Scanner<uint32_t> block_scanner(const BlockStore& store, const uint64_t* mask,
                                const Probes& probes) {
  const auto prepare = [&store, mask, &probes](std::span<const size_t> queries, Workers& workers) {
    return std::make_unique<BlockBatch>(store, mask, probes, queries, workers);
  };
  // A base that stays in cache needs no large batch, and small ones keep all threads busy.
  const bool is_small = store.n_blocks() <= blocks_per_tile(store.block_words(), 2 * kCachedBytes);
  const double per_comparison = probes.nanoseconds_per_block / kBlockRows;
  return {.n_rows = store.n_rows(),
          .n_queries = probes.count,
          .prepare = prepare,
          .grain = kBlockRows,
          .min_batch = kMinBatch,
          .max_batch = is_small ? 2 * kMinBatch : kMaxBatch,
          .per_fetch = kQueriesPerFetch * per_comparison,
          .per_comparison = per_comparison,
          .per_hit = kNanosecondsPerHit};
}

}  // namespace hashldl
