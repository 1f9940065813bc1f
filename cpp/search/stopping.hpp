// How a query tells that it has looked far enough. A good order puts the finds early and a poor one
// spreads them evenly, which needs no assumption about the data.
#pragma once

#include <cmath>
#include <span>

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

struct Trial {
  double estimate, distance;
};

// How many rows not yet measured lie within `limit`, if their estimates err as those of the trials
// did, and their number goes on growing with the estimate as it has. The estimates ascend.
// The answer is NaN where the trials tell nothing.
inline double expected_misses(std::span<const Trial> trials, double limit) {
  const double count = double(trials.size());
  double mean = 0, squares = 0;
  for (const auto [estimate, distance] : trials) mean += distance - estimate;
  mean /= count;
  for (const auto [estimate, distance] : trials) squares += std::pow(distance - estimate - mean, 2);
  const double deviation = std::sqrt(squares / (count - 3)), edge = trials.back().estimate;
  // In deviations: how far beyond the limit the last trial is expected, and the rate of growth.
  const double margin = (edge + mean - limit) / deviation;
  const double growth = std::log(2) * deviation / (edge - trials[trials.size() / 2].estimate);
  const auto above = [](double z) { return std::erfc(z / std::sqrt(2)) / 2; };
  const double weight = std::exp(growth * (growth / 2 - margin));
  return count * (weight * above(margin - growth) - above(margin));
}

}  // namespace hashldl
