// Columns cut into at most 256 bins, and the trees that are grown on them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "kernels/train/splits.hpp"

namespace hashldl {

inline constexpr size_t kMaxEdges = 255;

struct Bins {
  // `edges` (n_columns x n_edges) ascend in each row, which is padded with infinity. A value's bin
  // is the number of edges below it.
  Bins(const double* X, size_t n_rows, size_t n_columns, const double* edges, size_t n_edges,
       Workers& workers);

  uint8_t at(size_t row, size_t column) const { return by_column[column * n_rows + row]; }
  size_t n_bins(size_t column) const { return first_slots[column + 1] - first_slots[column]; }

  // Moves the rows at or below the cut to the front, in order, and returns how many they are.
  size_t partition(std::span<uint32_t> rows, size_t column, size_t cut, uint32_t* spare) const;

  size_t n_rows, n_columns, stride;
  // A row's columns start over after its last, so that kCuts can be read from any of them.
  std::vector<uint8_t> values;
  std::vector<uint8_t> by_column;  // One column stays in cache while rows are parted by it.
  std::vector<uint8_t> usual;      // Each column's commonest bin.
  std::vector<uint32_t> first_slots, slots;
  std::vector<uint64_t> starts;
};

// A node's children are at `left` and `left + 1`, and a leaf has a `left` of 0. Leaves have their
// values in the order of the nodes.
struct GrownTrees {
  struct Node {
    uint32_t column = 0, cut = 0, left = 0;
  };

  uint32_t add_root() {
    roots.push_back(nodes.size());
    nodes.emplace_back();
    return roots.back();
  }

  uint32_t split(size_t node, uint32_t column, uint32_t cut) {
    nodes[node] = {column, cut, uint32_t(nodes.size())};
    nodes.resize(nodes.size() + 2);
    return nodes[node].left;
  }

  std::vector<uint32_t> roots;
  std::vector<Node> nodes;
  std::vector<float> values;
};

// SplitMix64. The standard library's distributions differ between platforms.
struct TreeRandom {
  uint64_t state;

  size_t below(size_t count) {
    uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return ((bits >> 32) * count) >> 32;
  }
};

}  // namespace hashldl
