// Looks a batch of queries up in the tables, a step at a time. Lookups wait in a queue while their
// memory is fetched, so that the cache misses of many overlap.
#pragma once

#include "search/code_tables.hpp"
#include "search/selection.hpp"

namespace hashldl {

// A query whose radius is not known yet may spend this share of a scan on looking for one.
inline constexpr double kShareForBlindSteps = 1.0 / 16;
// A known radius is looked up if evenly spread codes would cost at most this share.
inline constexpr double kShareForKnownSteps = 0.6;

struct TableQueries {
  const CodeTables& tables;
  const uint64_t* codes;
  const uint64_t* mask;
  size_t n_rows;     // Later rows are ignored.
  double scan_cost;  // Of one query, in nanoseconds.
};

// Fills each query's selection. Returns a flag for each that was left empty, because a scan is
// cheaper: its buckets are crowded, or its k-th is far.
std::vector<bool> walk_tables(const TableQueries& all, std::span<const size_t> queries,
                              const SelectionRule<uint32_t>& rule,
                              std::span<Selection<uint32_t>> selections, Workers& workers);

}  // namespace hashldl
