// The one blocked scan under top-k, radius search and neighbour averaging.
#pragma once

#include <functional>
#include <memory>

#include "index/block_store.hpp"
#include "search/selection.hpp"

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

struct Queries {
  size_t count;
  std::function<std::unique_ptr<Probe>(size_t query)> prepare;
  double nanoseconds_per_block;  // A rough cost, for choosing threads and how to filter.
  bool finds_kth;                // Whether the probes override kth_distance().
  Unpacking unpacking = {};
};

// 12 GB of distances and ids.
inline constexpr size_t kMaxResults = 1'000'000'000;

// Throws std::length_error past kMaxResults.
void check_results(size_t count);

// Receives a query's selected rows, nearest first. Calls come from any thread.
using Deliver = std::function<void(size_t query, std::vector<Hit>&& hits)>;

// `mask` has one plane for each block and marks the rows that count. Null means all.
void scan(const BlockStore& store, const uint64_t* mask, const Queries& queries,
          const SelectionRule& rule, Workers& workers, const Deliver& deliver);

}  // namespace hashldl
