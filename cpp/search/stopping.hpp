// How a query tells that it has looked far enough. A good order puts the finds early and a poor one
// spreads them evenly, which needs no assumption about the data.
#pragma once

#include <cmath>
#include <cstddef>

namespace hashldl {

// The root mean square of some places, from 1 on. It leans toward the last of them.
class TypicalPlace {
 public:
  void add(size_t place) { squares_ += double(place) * double(place), ++count_; }
  double value() const { return std::sqrt(squares_ / count_); }

  // 0 if they are the first of `n_places`, and about 0.58 if they are spread evenly.
  double lateness(size_t n_places) const {
    const double if_first = std::sqrt((count_ + 1) * (2 * count_ + 1) / 6);
    return (value() - if_first) / (double(n_places) - count_);
  }

 private:
  double squares_ = 0, count_ = 0;
};

// A cell can hold a row within `radius` only if its centre is at most two radii farther than the
// nearest is. In many dimensions a small share of that margin will do, and a smaller one for a late
// rank, where cells lie closer together.
inline constexpr double kMarginNarrowing = 0.3;
inline bool is_within_margin(double extra_distance, double radius, size_t rank, double margin) {
  return extra_distance * std::pow(double(rank + 1), kMarginNarrowing) < margin * radius;
}

// How far the distances of the rows measured so far have lain from their estimates.
class Errors {
 public:
  void add(double error) {
    if (count_++ == 0) first_ = error;
    sum_ += error - first_, squares_ += (error - first_) * (error - first_);
  }

  // How many rows not yet measured lie within `limit`, if their estimates err alike, and their
  // number goes on growing as it has from the `middle` estimate so far to the last, the `edge`.
  // The answer is NaN where the errors tell nothing.
  double expected_misses(double middle, double edge, double limit) const {
    if (count_ < 4) return NAN;
    const double deviation = std::sqrt((squares_ - sum_ * sum_ / count_) / (count_ - 3));
    // In deviations: how far beyond the limit the last row is expected, and the rate of growth.
    const double margin = (edge + first_ + sum_ / count_ - limit) / deviation;
    const double growth = std::log(2) * deviation / (edge - middle);
    const auto above = [](double z) { return std::erfc(z / std::sqrt(2)) / 2; };
    const double weight = std::exp(growth * (growth / 2 - margin));
    return count_ * (weight * above(margin - growth) - above(margin));
  }

 private:
  double count_ = 0, first_ = 0, sum_ = 0, squares_ = 0;
};

}  // namespace hashldl
