#include "trees/tree_sums.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace hashldl {
namespace {

constexpr size_t kWalks = 8;  // Side by side, they hide each other's waits for memory.
// A sweep takes as long for a few rows as for all. So many of its splits cost one more walk.
constexpr size_t kFewestSweptRows = 8, kSplitsPerWalk = 32;

void add_leaves(const float* const (&leaves)[kWalks], size_t stride, float* total) {
  for (size_t k = 0; k < stride; k += 4) {
    float four[4] = {};
    for (const float* leaf : leaves) {
      for (size_t j = 0; j < 4; ++j) four[j] += leaf[k + j];
    }
    for (size_t j = 0; j < 4; ++j) total[k + j] += four[j];
  }
}

}  // namespace

TreeSums::TreeSums(std::span<const uint32_t> roots, const uint32_t* columns,
                   const double* thresholds, std::span<const uint32_t> lefts, const float* values,
                   size_t n_leaves, size_t width)
    : roots_(roots.begin(), roots.end()), width_(width), stride_((width + 3) / 4 * 4) {
  size_t leaf = 0;
  bool is_sound = std::ranges::all_of(roots, [&](size_t root) { return root < lefts.size(); });
  for (uint32_t i = 0; i < lefts.size(); ++i) {
    is_sound &=
        !lefts[i] || (lefts[i] > i && lefts[i] < lefts.size() - 1 && !std::isnan(thresholds[i]));
    nodes_.push_back(lefts[i] ? TreeNode{thresholds[i], columns[i], lefts[i]}
                              : TreeNode{INFINITY, 0, i});
    least_columns_ = std::max(least_columns_, size_t(nodes_.back().column) + 1);
    leaves_.push_back(leaf);
    leaf += !lefts[i];
  }
  if (!is_sound || leaf != n_leaves) throw std::invalid_argument("the trees are not well formed");
  values_.resize((n_leaves + 1) * stride_);
  for (size_t i = 0; i < n_leaves; ++i)
    std::copy_n(values + i * width, width, &values_[i * stride_]);
  // Empty trees fill up the last set of walks.
  roots_.resize((roots_.size() + kWalks - 1) / kWalks * kWalks, nodes_.size());
  nodes_.push_back({INFINITY, 0, uint32_t(nodes_.size())});
  leaves_.push_back(n_leaves);
  swept_ = SweptTrees::of(nodes_, roots_, leaves_);
}

void TreeSums::walk(const double* X, size_t n_rows, size_t n_columns, float* totals) const {
  for (size_t tree = 0; tree < roots_.size(); tree += kWalks) {
    for (size_t i = 0; i < n_rows; ++i) {
      const double* row = X + i * n_columns;
      uint32_t at[kWalks];
      std::copy_n(&roots_[tree], kWalks, at);
      for (uint32_t moved = 1; moved;) {
        moved = 0;
        for (uint32_t& place : at) {
          const TreeNode& node = nodes_[place];
          moved |= node.left ^ place;
          place = node.left + (row[node.column] > node.threshold);
        }
      }
      const float* reached[kWalks];
      for (size_t j = 0; j < kWalks; ++j) reached[j] = values_.data() + leaves_[at[j]] * stride_;
      add_leaves(reached, stride_, totals + i * stride_);
    }
  }
}

void TreeSums::sweep(const double* X, size_t n_rows, size_t n_columns, float* totals) const {
  const std::vector<int8_t> ranks = swept_->rank(X, n_rows, n_columns);
  SweptTrees::Ends ends[kWalks];
  for (size_t tree = 0; tree < roots_.size(); tree += kWalks) {
    for (size_t j = 0; j < kWalks; ++j) swept_->sweep(tree + j, ranks.data(), ends[j]);
    for (size_t i = 0; i < n_rows; ++i) {
      const float* reached[kWalks];
      for (size_t j = 0; j < kWalks; ++j) {
        reached[j] = values_.data() + ends[j].leaf(i) * stride_;
      }
      add_leaves(reached, stride_, totals + i * stride_);
    }
  }
}

void TreeSums::sum(const double* X, size_t n_rows, size_t n_columns, Workers& workers,
                   double* sums) const {
  const size_t splits_per_tree =
      swept_ ? swept_->n_splits() / std::max<size_t>(1, roots_.size()) : 0;
  const auto task = [&](size_t number, size_t) {
    const size_t first = number * kSweptRows, count = std::min(kSweptRows, n_rows - first);
    std::vector<float> totals(count * stride_);
    if (swept_ && count >= kFewestSweptRows + splits_per_tree / kSplitsPerWalk) {
      sweep(X + first * n_columns, count, n_columns, totals.data());
    } else {
      walk(X + first * n_columns, count, n_columns, totals.data());
    }
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(totals.data() + i * stride_, width_, sums + (first + i) * width_);
    }
  };
  const size_t n_tasks = (n_rows + kSweptRows - 1) / kSweptRows;
  const double nanoseconds =
      (swept_ ? 1.5 + 0.01 * double(splits_per_tree) : 10.0) * double(n_rows * roots_.size());
  workers.run(n_tasks, workers.threads_for(nanoseconds), task);
}

}  // namespace hashldl
