// Trees laid out for the sweep kernel. A slot is a byte, so a tree of over 256 leaves has a trunk,
// whose slots are parts that are small enough.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kernels/train/sweeps.hpp"

namespace hashldl {

// A leaf leads to itself, so that walks can go in step.
struct TreeNode {
  double threshold;
  uint32_t column, left;
};

class SweptTrees {
 public:
  // `leaves` numbers the nodes that are leaves. Gives nothing if a tree has over 256 parts.
  static std::optional<SweptTrees> of(std::span<const TreeNode> nodes,
                                      std::span<const uint32_t> roots,
                                      std::span<const uint32_t> leaves);

  // Replaces the values of up to kSweptRows rows by their ranks among the thresholds.
  std::vector<int8_t> rank(const double* X, size_t n_rows, size_t n_columns) const;

  // Where kSweptRows rows have ended in one tree.
  struct Ends {
    uint8_t parts[kSweptRows] = {}, slots[kSweptRows] = {};
    const uint32_t *first_slots, *leaves;

    uint32_t leaf(size_t row) const { return leaves[first_slots[parts[row]] + slots[row]]; }
  };
  void sweep(size_t tree, const int8_t* ranks, Ends& ends) const;
  size_t n_splits() const { return splits_.size(); }

 private:
  // Up to 255 ascending thresholds of one column, so that a rank fits in a byte.
  struct Scale {
    uint32_t column;
    std::vector<double> thresholds;
  };

  void place_on_scales(std::span<const TreeNode> forks);

  std::vector<Scale> scales_;
  std::vector<SweptSplit> splits_;
  // A tree is a run of pieces: its trunk, and then its parts.
  std::vector<uint32_t> first_pieces_{0}, first_splits_{0}, first_slots_, leaf_of_slot_;
};

}  // namespace hashldl
