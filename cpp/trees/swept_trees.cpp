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
  // Children come after their parents.
  std::vector<uint32_t> n_leaves(nodes.size(), 1);
  for (size_t i = nodes.size(); i--;) {
    const uint32_t left = nodes[i].left;
    if (left != i) n_leaves[i] = std::min<size_t>(n_leaves[left] + n_leaves[left + 1], kSlots + 1);
  }
  SweptTrees swept;
  std::vector<TreeNode> forks;
  // Splits the nodes with more than so many leaves, and returns the node in each slot, or none.
  const auto add_piece = [&](uint32_t root, size_t most_leaves) -> std::vector<uint32_t> {
    std::vector<uint32_t> node_of_slot{root};
    for (size_t slot = 0; slot < node_of_slot.size(); ++slot) {
      while (n_leaves[node_of_slot[slot]] > most_leaves) {
        // Only trees that share their nodes could have more forks than there are nodes.
        if (node_of_slot.size() == kSlots || forks.size() == nodes.size()) return {};
        const TreeNode& fork = forks.emplace_back(nodes[node_of_slot[slot]]);
        swept.splits_.push_back({0, 0, int8_t(slot), int8_t(node_of_slot.size())});
        node_of_slot[slot] = fork.left;
        node_of_slot.push_back(fork.left + 1);
      }
    }
    swept.first_splits_.push_back(forks.size());
    swept.first_slots_.push_back(swept.leaf_of_slot_.size());
    return node_of_slot;
  };
  for (const uint32_t root : roots) {
    const std::vector<uint32_t> parts = add_piece(root, kSlots);
    if (parts.empty()) return std::nullopt;
    for (const uint32_t part : parts) {
      const std::vector<uint32_t> ends = add_piece(part, 1);
      if (ends.empty()) return std::nullopt;
      for (const uint32_t end : ends) swept.leaf_of_slot_.push_back(leaves[end]);
    }
    swept.first_pieces_.push_back(swept.first_slots_.size());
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

void SweptTrees::sweep(size_t tree, const int8_t* ranks, Ends& ends) const {
  const auto sweep_piece = [&](size_t piece, const uint8_t* parts, size_t part, uint8_t* slots) {
    const size_t first = first_splits_[piece], count = first_splits_[piece + 1] - first;
    sweep_kernels().sweep(splits_.data() + first, count, ranks, parts, uint8_t(part), slots);
  };
  const size_t trunk = first_pieces_[tree], n_parts = first_pieces_[tree + 1] - trunk - 1;
  sweep_piece(trunk, nullptr, 0, ends.parts);
  for (size_t part = 0; part < n_parts; ++part)
    sweep_piece(trunk + 1 + part, part ? ends.parts : nullptr, part, ends.slots);
  ends.first_slots = &first_slots_[trunk + 1], ends.leaves = leaf_of_slot_.data();
}

}  // namespace hashldl
