// Averages values over each query's k nearest rows. Learned codes repeat heavily, so rows with
// equal codes are merged into one group first and a query's cost does not grow with the ties.
#pragma once

#include "index/block_store.hpp"

namespace hashldl {

// Numbers the distinct codes in order of first appearance, and returns each one's first row.
std::vector<uint32_t> group_equal_codes(const uint64_t* codes, size_t n_rows, size_t n_words,
                                        uint32_t* group_of_row, Workers& workers);

struct Groups {
  const BlockStore& codes;
  const uint32_t* sizes;
  // A group's total is row places[group] of `values` if it has one member, or else of `sums`.
  const uint32_t* places;
  const double* values;
  const double* sums;
  size_t n_values;

  const double* total(size_t group) const {
    return (sizes[group] == 1 ? values : sums) + places[group] * n_values;
  }
};

// For each query, a row that must not count as its own neighbour.
struct LeftOut {
  const uint32_t* rows = nullptr;
  const uint32_t* group_of_row = nullptr;
};

// Fills means (ks x queries x n_values) for each k in ascending `ks`. All rows at the k-th
// distance share the remaining weight equally.
void average_neighbours(const Groups& groups, const uint64_t* queries, size_t n_queries,
                        std::span<const size_t> ks, LeftOut left_out, Workers& workers,
                        double* means);

}  // namespace hashldl
