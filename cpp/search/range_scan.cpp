#include "search/range_scan.hpp"

#include "search/tiles.hpp"

namespace hashldl {
namespace {

// Calls visit(i, probe, run) with the blocks of each tile that a query's range touches.
template <class Visit>
void for_each_run(const BlockStore& store, const Probes& probes, std::span<const RangeQuery> batch,
                  Workers& workers, const Visit& visit) {
  std::vector<std::unique_ptr<Probe>> prepared;
  std::vector<RowRange> blocks;
  size_t begin = store.n_blocks(), end = 0;
  for (const auto& [query, rows] : batch) {
    prepared.push_back(probes.prepare(query));
    blocks.push_back({rows.begin / kBlockRows, rows.size() ? ceil_div(rows.end, kBlockRows) : 0});
    begin = std::min(begin, blocks.back().begin), end = std::max(end, blocks.back().end);
  }
  for_each_tile(store, nullptr, begin, end, batch.size(), 0, [&](const Tile& tile) {
    workers.check_cancelled();
    const size_t first = tile.run.first_row / kBlockRows;
    Prefetcher prefetcher(tile, batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      prefetcher.step();
      const size_t from = std::max(first, blocks[i].begin);
      const size_t to = std::min(first + tile.run.n_blocks, blocks[i].end);
      if (from >= to) continue;
      BlockRun run = tile.run;
      advance(run, from - first);
      run.n_blocks = to - from;
      visit(i, *prepared[i], run);
    }
  });
}

}  // namespace

void scan_ranges(const BlockStore& store, const Probes& probes, std::span<const RangeQuery> batch,
                 uint32_t limit, Workers& workers, const TakeHits& take) {
  for_each_run(store, probes, batch, workers, [&](size_t i, Probe& probe, BlockRun run) {
    const RowRange rows = batch[i].rows;
    while (run.n_blocks) {
      Hit hits[2 * kBlockRows];
      HitSink sink{hits, 0, kBlockRows, SIZE_MAX};
      advance(run, probe.scan(run, limit, sink));
      Hit* end = std::remove_if(hits, hits + sink.count, [&](Hit hit) {
        return hit.row < rows.begin || hit.row >= rows.end;
      });
      if (end != hits) take(i, {hits, end});
    }
  });
}

std::vector<size_t> count_in_ranges(const BlockStore& store, const Probes& probes,
                                    std::span<const RangeQuery> batch, uint32_t limit,
                                    Workers& workers) {
  std::vector<size_t> counts(batch.size());
  for_each_run(store, probes, batch, workers, [&](size_t i, Probe& probe, const BlockRun& run) {
    HitSink sink{nullptr, 0, SIZE_MAX, SIZE_MAX};
    probe.scan(run, limit, sink);
    counts[i] += sink.count;
  });
  return counts;
}

}  // namespace hashldl
