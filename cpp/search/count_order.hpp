// Codes in order of their number of set bits. Codes with a and b <= a of them are at least
// 1 - b / a apart by Jaccard distance, so a radius leaves each query one range of rows.
#pragma once

#include "index/block_store.hpp"
#include "search/driver.hpp"

namespace hashldl {

class CountOrder {
 public:
  // Takes the `chosen` ones of the packed codes.
  CountOrder(const uint64_t* codes, size_t n_bits, std::span<const uint32_t> chosen,
             Workers& workers);

  static double build_cost(const BlockStore& store);
  static size_t bytes(const BlockStore& store);
  // About the share of a store's rows that a query would still scan.
  static double share_scanned(const BlockStore& store, const uint64_t* query, uint32_t limit);

  size_t n_rows() const { return rows_.size(); }
  const BlockStore& store() const { return store_; }
  // The row that each place in the store holds.
  std::span<const uint32_t> rows() const { return rows_; }
  size_t n_with_at_most(size_t n_ones) const { return starts_[n_ones + 1]; }
  RowRange places_within(const uint64_t* query, uint32_t limit) const;

 private:
  BlockStore store_;
  std::vector<uint32_t> rows_, starts_;
};

}  // namespace hashldl
