// Small trees, laid out for the sweep kernel.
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
  // `leaves` numbers the nodes that are leaves. Gives nothing if a tree has over 256 of them.
  static std::optional<SweptTrees> of(std::span<const TreeNode> nodes,
                                      std::span<const uint32_t> roots,
                                      std::span<const uint32_t> leaves);

  // Replaces the values of up to kSweptRows rows by their ranks among the thresholds.
  std::vector<int8_t> rank(const double* X, size_t n_rows, size_t n_columns) const;

  // Writes the slots of kSweptRows ranked rows, and returns the number of each slot's leaf.
  const uint32_t* sweep(size_t tree, const int8_t* ranks, uint8_t* slots) const;

 private:
  // Up to 255 ascending thresholds of one column, so that a rank fits in a byte.
  struct Scale {
    uint32_t column;
    std::vector<double> thresholds;
  };

  void place_on_scales(std::span<const TreeNode> forks);

  std::vector<Scale> scales_;
  std::vector<SweptSplit> splits_;
  std::vector<uint32_t> first_splits_{0}, leaf_of_slot_;
};

}  // namespace hashldl
