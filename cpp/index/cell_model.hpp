// What a search needs to know of how cells were learned: their centres, and the bits' components.
// It works in a frame, where a vector x is (x - mean) * scale in float32.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/vectors/cell_scan.hpp"

namespace hashldl {

// Values in the frame stop here, so that their squares fit.
inline constexpr double kLargestInFrame = 1e15;

class CellModel {
 public:
  // `centres` and `components` have a row of mean.size() values for each cell and each bit. With
  // `by_product` distances are negated inner products, and otherwise they are Euclidean.
  CellModel(std::vector<double> mean, double scale, std::span<const float> centres,
            std::span<const float> components, const bool* is_remote, bool by_product);

  const std::vector<double> mean;
  const double scale;
  const bool by_product;
  const size_t n_features, n_cells, n_bits, n_pairs, n_weights, n_padded_cells;

  // Writes the query in the frame, and returns its length. For products, that is made 1.
  double to_frame(const double* query, float* out) const;
  // The query's squared distance or negated product is offset + unit * (that in the frame).
  struct Conversion {
    double offset, unit;
  };
  Conversion from_frame(const double* query) const;

  // These need room for kQueryPadding more queries, in and out. They give n_weights for each
  // query, and its squared distance or product for each of n_padded_cells.
  void weigh(const float* queries, size_t count, float* weights) const;
  void compare(const float* queries, size_t count, float* out) const;
  // A remote cell lies far from the origin for its size, so a query's tables would be too coarse
  // for it. It gets its own, from the query's weights less these. The others' are 0.
  const float* centre_weights(size_t cell) const {
    return &centre_weights_[slots_[cell] * n_weights];
  }
  bool is_remote(size_t cell) const { return slots_[cell]; }

 private:
  std::shared_ptr<float[]> centres_, components_, centre_weights_;
  std::vector<uint32_t> slots_;
};

}  // namespace hashldl
