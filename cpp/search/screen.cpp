#include "search/screen.hpp"

#include <cmath>
#include <limits>

namespace hashldl {
namespace {

constexpr size_t kFrameRows = 15;
// Beyond these lengths float32 cannot hold a bound. Shorter vectors are rounded more coarsely, and
// longer ones are never ruled out.
constexpr double kShortest = 1e-12, kLongest = 1e12;
// Covers the float32 arithmetic on a bound, as a share of its terms.
constexpr double kSlack = 1e-6;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

double median_of(std::span<double> values) {
  std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
  return values[values.size() / 2];
}

}  // namespace

Frame::Frame(const Rows& base, size_t n_features, VectorMetric metric)
    : metric(metric), origin(n_features) {
  const size_t count = std::min(kFrameRows, base.n_rows);
  double sample[kFrameRows], reaches[kFrameRows] = {};
  for (size_t j = 0; j < n_features; ++j) {
    for (size_t i = 0; i < count; ++i) {
      const size_t row = i * (base.n_rows / count);
      const size_t at = base.column_step ? j * base.column_step + row : row * n_features + j;
      const double value = base.is_double ? static_cast<const double*>(base.features)[at]
                                          : static_cast<const float*>(base.features)[at];
      sample[i] = std::isfinite(value) ? value : 0;
    }
    if (metric == VectorMetric::kEuclidean) {
      double shuffled[kFrameRows];
      std::copy_n(sample, count, shuffled);
      origin[j] = median_of({shuffled, count});
    }
    for (size_t i = 0; i < count; ++i) {
      reaches[i] = std::max(reaches[i], std::abs(sample[i] - origin[j]));
    }
  }
  if (const double reach = median_of({reaches, count}); reach > 0) {
    unit = std::clamp(reach, 1e-140, 1e140);
  }
}

// A row's bound is at most |x|² - 2 q·x, or -2 q·x, or -2 cos(q, x), in the frame's units.
Screen::Screen(const Frame& frame, const Rows& queries)
    : frame_(frame),
      n_queries_(queries.n_rows),
      width_(ceil_div(frame.origin.size(), 2) * 2),
      units_(ceil_div(n_queries_, kPanelQueries) * kPanelQueries),
      limits_(units_.size(), kInfinity),
      own_terms_(n_queries_) {
  // Rounding moves each value by at most a half, and so a vector by at most this.
  const double error = 0.5001 * std::sqrt(double(width_));
  margin_ = int32_t((2 * error + kSlack * kRoundedLength) * kRoundedLength + error * error + 1);
  per_distance_ = frame.metric == VectorMetric::kCosine      ? 2
                  : frame.metric == VectorMetric::kEuclidean ? 1 / (frame.unit * frame.unit)
                                                             : 2 / (frame.unit * frame.unit);
  panels_ = zeroed<int16_t>(units_.size() * width_);
  rounded_ = zeroed<int16_t>(kPaddedRows * width_);
  for (size_t query = 0; query < n_queries_; ++query) {
    // For cosine, queries are already of length 1.
    const double unit = frame.metric == VectorMetric::kCosine ? 1 : frame.unit;
    const double length = kernels_.round(queries, query, frame.origin.size(), frame.origin.data(),
                                         kShortest * unit, rounded_.get()) /
                          unit;
    const size_t lane = query % kPanelQueries;
    int16_t* pairs = &panels_[(query - lane) * width_ + 2 * lane];
    for (size_t j = 0; j < width_; j += 2) std::copy_n(&rounded_[j], 2, pairs + j * kPanelQueries);
    if (!(length < kLongest)) {
      own_terms_[query] = -kInfinity;
      continue;
    }
    units_[query] = float(std::max(length, kShortest) / kRoundedLength);
    if (frame.metric == VectorMetric::kEuclidean)
      own_terms_[query] = length * length * (1 - kSlack);
    if (frame.metric == VectorMetric::kCosine) own_terms_[query] = 2 - kSlack;
  }
}

void Screen::set_limit(size_t query, double limit) {
  const double bound = limit * per_distance_ - own_terms_[query];
  const double loosened = bound + kSlack * std::abs(bound);
  limits_[query] = std::abs(loosened) < 1e37 ? float(loosened) : kInfinity;
}

RoundedRows Screen::round_rows(const Rows& rows) {
  for (size_t row = 0; row < rows.n_rows; ++row) {
    const double length = kernels_.round(rows, row, frame_.origin.size(), frame_.origin.data(),
                                         kShortest * frame_.unit, &rounded_[row * width_]) /
                          frame_.unit;
    const bool by_angle = frame_.metric == VectorMetric::kCosine;
    if (!(length < kLongest) || (by_angle && length < kShortest)) {
      factors_[row] = 0, biases_[row] = -kInfinity;
      continue;
    }
    factors_[row] = float(2 * (by_angle ? 1 : std::max(length, kShortest)) / kRoundedLength);
    biases_[row] =
        frame_.metric == VectorMetric::kEuclidean ? float(length * length * (1 - kSlack)) : 0;
  }
  return {rounded_.get(), width_ / 2, rows.n_rows, factors_, biases_};
}

}  // namespace hashldl
