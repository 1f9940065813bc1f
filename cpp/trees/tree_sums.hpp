// Adding up the leaves that rows reach in a set of trees.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "trees/swept_trees.hpp"

namespace hashldl {

class TreeSums {
 public:
  // The layout is that of GrownTrees. A row goes right if its value is above the threshold. Throws
  // std::invalid_argument unless every walk ends at a leaf that has values.
  TreeSums(std::span<const uint32_t> roots, const uint32_t* columns, const double* thresholds,
           std::span<const uint32_t> lefts, const float* values, size_t n_leaves, size_t width);

  size_t width() const { return width_; }
  size_t n_trees() const { return roots_.size(); }
  size_t least_columns() const { return least_columns_; }

  void sum(const double* X, size_t n_rows, size_t n_columns, Workers& workers, double* sums) const;

 private:
  // Either adds to the totals of up to kSweptRows rows, and both round alike.
  void walk(const double* X, size_t n_rows, size_t n_columns, float* totals) const;
  void sweep(const double* X, size_t n_rows, size_t n_columns, float* totals) const;

  std::vector<TreeNode> nodes_;
  std::optional<SweptTrees> swept_;
  std::vector<uint32_t> roots_, leaves_;
  std::vector<float> values_;
  size_t width_, stride_, least_columns_ = 1;
};

}  // namespace hashldl
