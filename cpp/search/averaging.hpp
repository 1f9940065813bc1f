// Averages values over each query's k nearest rows. Learned codes repeat heavily, so equal rows are
// merged into one group first and a query's cost does not grow with the ties.
#pragma once

#include "search/boxed_codes.hpp"

namespace hashldl {

// Equal rows, numbered in order of first appearance.
struct Groups {
  Groups(const uint64_t* rows, size_t n_rows, size_t n_words, Workers& workers);

  std::vector<uint32_t> group_of_row, first_rows, sizes;
};

class Averager {
 public:
  static constexpr uint32_t kNoRow = UINT32_MAX;

  // `values` has `width` for each row of the groups.
  Averager(std::shared_ptr<const Groups> groups, std::shared_ptr<const double[]> values,
           size_t width);

  Averager(Averager&&) = default;  // A copy would point into the sums of the original.

  const Groups& groups() const { return *groups_; }
  size_t width() const { return width_; }

  // Given the nearest groups in order, writes the mean for each of the ascending `ks`, `stride`
  // apart. All rows at the k-th distance share the remaining weight equally. `own_row` does not
  // count. Returns whether the last tie runs to the end of the hits, and so may go on.
  bool average(std::span<const Hit> hits, std::span<const size_t> ks, uint32_t own_row,
               size_t stride, double* means) const;

  // Fills means (ks x queries x width). `codes` has each group's code, and `boxes` their first.
  // Those and `own_rows` may be null.
  void average_nearest(const BlockStore& codes, const BoxedCodes* boxes, const uint64_t* queries,
                       size_t n_queries, std::span<const size_t> ks, const uint32_t* own_rows,
                       Workers& workers, double* means) const;

 private:
  std::shared_ptr<const Groups> groups_;
  std::shared_ptr<const double[]> values_;
  size_t width_;
  std::vector<double> sums_;  // Only of groups with several rows.
  std::vector<const double*> totals_;
};

}  // namespace hashldl
