// Codes in an order that gives each block a box: the bits on which all its rows agree. A query is
// at least as far from a row as it is from the box. Codes of a few dimensions, such as those of
// predictions, have narrow boxes, and a query skips most blocks.
#pragma once

#include "search/block_scanner.hpp"

namespace hashldl {

class BoxedCodes {
 public:
  // Takes the store's full blocks.
  BoxedCodes(const BlockStore& codes, Workers& workers);

  size_t n_rows() const { return rows_.size(); }
  size_t n_bits() const { return store_.n_bits(); }
  // About the share of the blocks that a search for k rows reads.
  double share_scanned(size_t k) const;

  // An exact Hamming search of `codes`, which start with these. The rule must have weights.
  void search(const BlockStore& codes, const uint64_t* queries, size_t n_queries,
              const SelectionRule<uint32_t>& rule, Workers& workers,
              const Deliver<uint32_t>& deliver) const;

 private:
  struct Candidates {
    std::vector<Hit> blocks;  // With their boxes' distances.
    uint32_t limit;           // At least k rows lie within it.
  };
  Candidates candidates(const uint64_t* query, const Probe& probe, size_t k) const;

  BlockStore store_;
  std::vector<uint32_t> rows_;  // The row that each place in the store holds.
  // For each block: a code of its own, and the bits in which no other differs from that.
  std::vector<uint64_t> samples_, agreed_;
};

}  // namespace hashldl
