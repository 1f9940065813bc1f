// Scans blocks of codes. A batch of probes shares each tile while it is in cache.
#pragma once

#include "index/block_store.hpp"
#include "kernels/codes/distances.hpp"
#include "search/driver.hpp"

namespace hashldl {

// One query, prepared for its kernel.
class Probe {
 public:
  virtual ~Probe() = default;

  // Reports the rows at most `limit` away, and returns the number of blocks done.
  virtual size_t scan(const BlockRun& run, uint32_t limit, HitSink& sink) = 0;
  // The k-th least distance among some blocks, or any larger value.
  virtual uint32_t kth_distance(std::span<const SampledBlock>, size_t) const { return UINT32_MAX; }
};

// Converts a block to the form that probes read, once for a whole batch of them.
struct Unpacking {
  size_t block_words = 0;  // 0 where probes read blocks as they are stored.
  std::function<void(const uint64_t* block, uint64_t* unpacked)> unpack;
};

struct Probes {
  size_t count;
  std::function<std::unique_ptr<Probe>(size_t query)> prepare;
  double nanoseconds_per_block;  // A rough cost, for choosing threads and how to filter.
  bool finds_kth;                // Whether the probes override kth_distance().
  Unpacking unpacking = {};
};

// Adds a run's hits to a selection. Unless `rows` is null, it names the row at each place. Rows
// must ascend, unless the selection keeps all that tie.
void scan_run(BlockRun run, const uint32_t* rows, Probe& probe, Selection<uint32_t>& selection);

// The store, the mask and the probes must outlive the result.
Scanner<uint32_t> block_scanner(const BlockStore& store, const uint64_t* mask,
                                const Probes& probes);

}  // namespace hashldl
