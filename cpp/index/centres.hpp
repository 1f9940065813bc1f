// The centres of an index's cells, in a frame where a vector x is (x - mean) * scale in float32.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "index/columns.hpp"

namespace hashldl {

class Centres;

// Many cells are gathered into districts, so that a vector need only be compared with the centres
// in its nearest few.
struct Districts {
  std::shared_ptr<const Centres> centres;  // Null if there is just one district.
  // For each district, how many near cells it has, and then how many remote ones.
  std::vector<uint32_t> sizes;
  size_t n_homes = 1;  // A row is placed among this many.
};

// The first `n_near` centres are rounded to bytes. The rest are remote: they lie so far from the
// origin, for their cells' size, that bytes would blur them. Each kind is in the order of its
// districts.
//
// In many dimensions a cell's mean lies well inside its rows, and the short ones would be near
// every vector. So vectors are compared with each near centre times its stretch.
class Centres {
 public:
  Centres(std::vector<double> mean, double scale, std::span<const float> centres,
          std::span<const float> stretches, Districts districts = {});

  const std::vector<double> mean;
  const double scale;
  const size_t n_features, width, count, n_near;
  const Districts districts;

  // About how many centres a row is compared with.
  double usual_comparisons() const {
    const double n_districts = double(near_runs_.size());
    return n_districts + double(count * districts.n_homes) / n_districts;
  }

  bool is_remote(size_t cell) const { return cell >= n_near; }
  // The centres lie `width` apart, and are followed by kQueryPadding copies of the origin.
  const float* operator[](size_t cell) const { return &rows_[cell * width]; }

  float stretch(size_t cell) const { return is_remote(cell) ? 1 : 1 / shrinking_[cell].factor; }
  // Turns a vector's squared distance from a stretched centre into that from the centre.
  float unstretched(size_t cell, float distance, float vectors_square) const {
    if (is_remote(cell)) return distance;
    const auto [factor, square] = shrinking_[cell];
    return (vectors_square - factor * square) * (1 - factor) + factor * distance;
  }

  void prefetch_shrinking(size_t cell) const {
    prefetch_bytes(shrinking_.data() + std::min(cell, n_near), 1);
  }

  // Puts values * factor into the frame.
  void to_frame(const double* values, double factor, float* out) const {
    ranking_kernels().to_frame(values, factor, mean.data(), scale, n_features, out);
  }

 private:
  friend class CentreComparer;

  // A district's cells of one kind, whose columns are padded to whole panels.
  struct Run {
    uint32_t first_cell, n_cells, first_column, n_columns;
  };
  struct Shrinking {
    float factor, stretched_square;
  };
  std::vector<Run> runs_of(bool remote) const;

  const std::vector<Run> near_runs_, remote_runs_;
  std::shared_ptr<float[]> rows_;
  std::vector<Shrinking> shrinking_;
  ByteColumns near_;  // As stretched.
  Columns remote_;
};

}  // namespace hashldl
