#include "trees/swept_trees.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

namespace hashldl {
namespace {

constexpr size_t kSlots = 256;

int8_t as_signed(size_t rank) { return int8_t(int(rank) - 128); }

}  // namespace

std::optional<SweptTrees> SweptTrees::of(std::span<const TreeNode> nodes,
                                         std::span<const uint32_t> roots,
                                         std::span<const uint32_t> leaves) {
  SweptTrees swept;
  std::vector<TreeNode> forks;
  for (const uint32_t root : roots) {
    std::vector<uint32_t> node_of_slot{root};
    for (size_t slot = 0; slot < node_of_slot.size(); ++slot) {
      while (nodes[node_of_slot[slot]].left != node_of_slot[slot]) {
        // Only trees that share their nodes could have more forks than there are nodes.
        if (node_of_slot.size() == kSlots || forks.size() == nodes.size()) return std::nullopt;
        const TreeNode& fork = forks.emplace_back(nodes[node_of_slot[slot]]);
        swept.splits_.push_back({0, 0, int8_t(slot), int8_t(node_of_slot.size())});
        node_of_slot[slot] = fork.left;
        node_of_slot.push_back(fork.left + 1);
      }
      swept.leaf_of_slot_.push_back(leaves[node_of_slot[slot]]);
    }
    swept.first_splits_.push_back(forks.size());
  }
  swept.place_on_scales(forks);
  if (swept.scales_.size() > UINT32_MAX / kSweptRows) return std::nullopt;
  return swept;
}

void SweptTrees::place_on_scales(std::span<const TreeNode> forks) {
  const auto key = [&](uint32_t i) { return std::pair(forks[i].column, forks[i].threshold); };
  std::vector<uint32_t> order(forks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  for (size_t i = 0; i < order.size(); ++i) {
    if (!i || key(order[i]) != key(order[i - 1])) {
      const auto [column, threshold] = key(order[i]);
      if (!i || scales_.back().column != column || scales_.back().thresholds.size() == kSlots - 1) {
        scales_.push_back({column, {}});
      }
      scales_.back().thresholds.push_back(threshold);
    }
    splits_[order[i]].first_rank = (scales_.size() - 1) * kSweptRows;
    splits_[order[i]].cut = as_signed(scales_.back().thresholds.size() - 1);
  }
}

std::vector<int8_t> SweptTrees::rank(const double* X, size_t n_rows, size_t n_columns) const {
  std::vector<int8_t> ranks(scales_.size() * kSweptRows);
  int8_t* out = ranks.data();
  for (const auto& [column, thresholds] : scales_) {
    // The rows' binary searches go in step, so that none waits for its own last comparison.
    uint32_t below[kSweptRows] = {};
    for (size_t size = thresholds.size() + 1; size > 1; size -= size / 2) {
      const double* middles = thresholds.data() + size / 2 - 1;
      for (size_t i = 0; i < n_rows; ++i) {
        below[i] += (middles[below[i]] < X[i * n_columns + column]) * (size / 2);
      }
    }
    out = std::transform(below, below + kSweptRows, out, as_signed);
  }
  return ranks;
}

const uint32_t* SweptTrees::sweep(size_t tree, const int8_t* ranks, uint8_t* slots) const {
  const size_t first = first_splits_[tree];
  sweep_kernels().sweep(splits_.data() + first, first_splits_[tree + 1] - first, ranks, slots);
  return &leaf_of_slot_[first + tree];  // A tree has one more slot than splits.
}

}  // namespace hashldl
