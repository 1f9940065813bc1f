#include "search/screen.hpp"

#include <cfloat>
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

Frame::Frame(const VectorStore& base, VectorMetric metric)
    : metric(metric), origin(base.n_features()) {
  const size_t count = std::min(kFrameRows, base.n_rows()), n_features = base.n_features();
  std::vector<double> sample(count * n_features);
  for (size_t i = 0; i < count; ++i)
    base.read(i * (base.n_rows() / count), &sample[i * n_features]);
  std::replace_if(sample.begin(), sample.end(), [](double x) { return !std::isfinite(x); }, 0);
  double column[kFrameRows], reaches[kFrameRows] = {};
  for (size_t j = 0; j < n_features; ++j) {
    for (size_t i = 0; i < count; ++i) column[i] = sample[i * n_features + j];
    if (metric == VectorMetric::kEuclidean) origin[j] = median_of({column, count});
    for (size_t i = 0; i < count; ++i) {
      reaches[i] = std::max(reaches[i], std::abs(sample[i * n_features + j] - origin[j]));
    }
  }
  if (const double reach = median_of({reaches, count}); reach > 0) {
    unit = std::clamp(reach, 1e-140, 1e140);
  }
}

double measure_within(double radius, VectorMetric metric) {
  if (metric != VectorMetric::kEuclidean) return radius;
  double square = std::min(radius * radius, DBL_MAX);
  while (std::sqrt(square) > radius) square = std::nextafter(square, 0);
  while (std::sqrt(std::nextafter(square, INFINITY)) <= radius)
    square = std::nextafter(square, INFINITY);
  return square;
}

// A row's bound is at most |x|² - 2 q·x, or -2 q·x, or -2 cos(q, x), in the frame's units.
Screen::Screen(const Frame& frame, const double* queries, size_t n_queries)
    : frame_(frame),
      n_queries_(n_queries),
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
    const double* values = queries + query * frame.origin.size();
    const double length = round(values, Element::kFloat64, unit, rounded_.get());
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

double Screen::round(const void* vector, Element element, double unit, int16_t* out) const {
  const std::vector<double>& origin = frame_.origin;
  return kernels_.round(vector, element, origin.size(), origin.data(), kShortest * unit, out) /
         unit;
}

void Screen::set_limit(size_t query, double limit) {
  const double bound = limit * per_distance_ - own_terms_[query];
  const double loosened = bound + kSlack * std::abs(bound);
  limits_[query] = std::abs(loosened) < 1e37 ? float(loosened) : kInfinity;
}

RoundedRows Screen::round_rows(const VectorWindow& rows) {
  for (size_t row = 0; row < rows.size(); ++row) {
    const double length =
        round(rows.vector(row), rows.element(), frame_.unit, &rounded_[row * width_]);
    const bool by_angle = frame_.metric == VectorMetric::kCosine;
    if (!(length < kLongest) || (by_angle && length < kShortest)) {
      factors_[row] = 0, biases_[row] = -kInfinity;
      continue;
    }
    factors_[row] = float(2 * (by_angle ? 1 : std::max(length, kShortest)) / kRoundedLength);
    biases_[row] =
        frame_.metric == VectorMetric::kEuclidean ? float(length * length * (1 - kSlack)) : 0;
  }
  return {rounded_.get(), width_ / 2, rows.size(), factors_, biases_};
}

}  // namespace hashldl
