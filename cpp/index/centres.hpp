// The centres of an index's cells, in a frame where a vector x is (x - mean) * scale in float32.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/vectors/cell_ranking.hpp"

namespace hashldl {

// Columns of floats, as the ranking kernels read them.
class Columns {
 public:
  Columns(size_t n_columns, size_t n_features);

  void put(size_t column, const float* values, float factor = 1);
  FloatPanels panels() const { return {values_.get(), n_features_, n_columns_}; }
  size_t n_padded() const { return n_columns_; }

 private:
  size_t n_columns_, n_features_;
  std::shared_ptr<float[]> values_;
};

// The first `n_near` centres are rounded to bytes, which are compared eight times as fast. The rest
// are remote: they lie so far from the origin, for their cells' size, that bytes would blur them.
//
// In many dimensions a cell's mean lies well inside its rows, and the short ones would be near
// every vector. So vectors are compared with each near centre times its stretch.
class Centres {
 public:
  Centres(std::vector<double> mean, double scale, std::span<const float> centres,
          std::span<const float> stretches);

  const std::vector<double> mean;
  const double scale;
  const size_t n_features, width, count, n_near;
  const size_t stride;  // Room for a vector's comparison with all.

  bool is_remote(size_t cell) const { return cell >= n_near; }
  // The centres lie `width` apart, and are followed by kQueryPadding copies of the origin.
  const float* operator[](size_t cell) const { return &rows_[cell * width]; }

  float stretch(size_t cell) const { return is_remote(cell) ? 1 : stretches_[cell]; }
  // Turns a vector's squared distance from a stretched centre into that from the centre.
  float unstretched(size_t cell, float distance, float vectors_square) const {
    if (is_remote(cell)) return distance;
    const float shrink = 1 / stretches_[cell];
    return (vectors_square - shrink * squares_[cell]) * (1 - shrink) + shrink * distance;
  }

  // Puts values * factor into the frame.
  void to_frame(const double* values, double factor, float* out) const {
    ranking_kernels().to_frame(values, factor, mean.data(), scale, n_features, out);
  }

 private:
  friend class CentreComparer;

  std::shared_ptr<float[]> rows_;
  std::shared_ptr<uint8_t[]> bytes_;
  std::vector<float> stretches_, steps_, squares_;  // The last two are as stretched.
  Columns remote_;
};

// One thread's room to compare a few vectors with all the centres.
class CentreComparer {
 public:
  static constexpr size_t kMostVectors = 48;

  CentreComparer(const Centres& centres, size_t n_vectors);

  float* vector(size_t i) { return &vectors_[i * centres_.width]; }
  // Finds the first vectors' squared distances from the stretched centres, or their products.
  void compare(size_t count, bool by_product);
  float* results(size_t i) { return &results_[i * centres_.stride]; }

 private:
  const Centres& centres_;
  std::shared_ptr<float[]> vectors_, results_;
  std::vector<int8_t> rounded_;
};

}  // namespace hashldl
