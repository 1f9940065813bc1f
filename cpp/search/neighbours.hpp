// Keeps one query's nearest rows by their float64 distances.
#pragma once

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace hashldl {

using Neighbour = std::pair<double, size_t>;

// Holds the nearest k of the rows that are offered, in row order, within a limit, and some others.
class Neighbours {
 public:
  explicit Neighbours(size_t k, double limit = INFINITY) : k_(k), limit_(limit) {}

  double limit() const { return limit_; }
  bool is_full() const { return found_.size() >= k_; }

  // Returns whether the limit may have fallen.
  bool offer(double distance, size_t row);
  // Lowers the limit to the k-th distance, if there is one.
  void trim();
  std::vector<Neighbour> take() { return std::move(found_); }

 private:
  size_t k_;
  double limit_;
  std::vector<Neighbour> found_;
};

// By distance, then by row.
void sort_neighbours(std::vector<Neighbour>& neighbours);

}  // namespace hashldl
