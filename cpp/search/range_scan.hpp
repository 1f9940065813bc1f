// Scans a range of rows for each query, and hands over what is within a fixed limit as it comes.
#pragma once

#include "search/block_scanner.hpp"

namespace hashldl {

struct RangeQuery {
  size_t query;
  RowRange rows;
};

// `i` is the query's place in the batch. The hits may be changed.
using TakeHits = std::function<void(size_t i, std::span<Hit> hits)>;

void scan_ranges(const BlockStore& store, const Probes& probes, std::span<const RangeQuery> batch,
                 uint32_t limit, Workers& workers, const TakeHits& take);

// Counts those rows for each query, which is far quicker where they are many. All other rows of
// the blocks that a range touches count as well.
std::vector<size_t> count_in_ranges(const BlockStore& store, const Probes& probes,
                                    std::span<const RangeQuery> batch, uint32_t limit,
                                    Workers& workers);

}  // namespace hashldl
