// Cuts a store into tiles: runs of blocks small enough to stay in cache while a batch of queries
// passes over them. Under a filter, a tile may be a dense copy of just the rows that count.
#pragma once

#include <algorithm>
#include <functional>

#include "core/buffer.hpp"
#include "index/block_store.hpp"
#include "kernels/hits.hpp"

namespace hashldl {

struct Tile {
  BlockRun run;
  const uint32_t* rows = nullptr;   // For a dense copy, the store's row for each of its own.
  std::span<const uint64_t> ahead;  // The memory that the next tile will come from.
};

inline size_t blocks_per_tile(size_t block_words, size_t tile_bytes = 36 << 10) {
  return std::max<size_t>(1, tile_bytes / (block_words * sizeof(uint64_t)));
}

inline void advance(BlockRun& run, size_t n_blocks) {
  run.blocks += n_blocks * run.block_words;
  run.n_blocks -= n_blocks;
  run.first_row += uint32_t(n_blocks * kBlockRows);
  if (run.mask) run.mask += n_blocks * kPlaneWords;
}

// Visits blocks `begin` to `end` in order. `nanoseconds_per_block` is the cost of a visit.
void for_each_tile(const BlockStore& store, const uint64_t* mask, size_t begin, size_t end,
                   size_t n_queries, double nanoseconds_per_block,
                   const std::function<void(const Tile&)>& visit);

// Fetches the next tile a little at a time while this one is being scanned.
class Prefetcher {
 public:
  Prefetcher(const Tile& tile, size_t n_steps)
      : ahead_(tile.ahead), step_(ceil_div(ahead_.size(), n_steps * kPlaneWords) * kPlaneWords) {}

  void step() {
    const size_t count = std::min(step_, ahead_.size());
    prefetch_bytes(ahead_.data(), count * sizeof(uint64_t));
    ahead_ = ahead_.subspan(count);
  }

 private:
  std::span<const uint64_t> ahead_;
  size_t step_;
};

}  // namespace hashldl
