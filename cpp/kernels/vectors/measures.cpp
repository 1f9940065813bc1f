#include "kernels/vectors/measures.hpp"

#include <math.h>

#include "kernels/vectors/elements.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr struct Step {
  double values[64] = {};
  constexpr Step() {
    for (size_t i = 32; i < 64; ++i) values[i] = 1;
  }
} kStep;

// The sums are the same on every level, and so is the order of additions.
template <size_t Sums = 32, class Stored, class Term>
HASHLDL_INLINE double sum_over(const double* query, const Stored* vector, size_t n, Term term) {
  if constexpr (Sums > 1) {
    if (n < Sums) return sum_over<(Sums > 8 ? 8 : 1)>(query, vector, n, term);
  }
  double sums[Sums] = {};
  for (size_t j = 0; j + Sums <= n; j += Sums) {
    double values[Sums];
    widen_run(vector + j, values);
    for (size_t i = 0; i < Sums; ++i) sums[i] += term(query[j + i], values[i]);
  }
  if (n % Sums) {
    // A ragged end would push the sums out of their registers, so it overlaps what came before.
    const double* fresh = kStep.values + 32 - Sums + n % Sums;
    query += n - Sums, vector += n - Sums;
    for (size_t i = 0; i < Sums; ++i) sums[i] += fresh[i] * term(query[i], value_of(vector[i]));
  }
  HASHLDL_UNROLL
  for (size_t half = Sums / 2; half; half /= 2) {
    for (size_t i = 0; i < half; ++i) sums[i] += sums[i + half];
  }
  return sums[0];
}

template <class Stored, VectorMetric Metric>
double distance(const double* query, const void* stored, size_t n) {
  const auto* vector = static_cast<const Stored*>(stored);
  if constexpr (Metric == VectorMetric::kEuclidean) {
    return sum_over(query, vector, n, [](double q, double x) { return (q - x) * (q - x); });
  } else {
    const double dot = sum_over(query, vector, n, [](double q, double x) { return q * x; });
    if constexpr (Metric == VectorMetric::kInnerProduct) return -dot;
    const double square = sum_over(query, vector, n, [](double, double x) { return x * x; });
    if (square == 0) return 1 + 0 * dot;
    return square < INFINITY ? 1 - smaller(dot / sqrt(square), 1.0) : NAN;
  }
}

Measure measure(VectorMetric metric, Element element) {
  return with_element(element, [&]<class Stored>(Stored) -> Measure {
    if (metric == VectorMetric::kEuclidean) return distance<Stored, VectorMetric::kEuclidean>;
    if (metric == VectorMetric::kCosine) return distance<Stored, VectorMetric::kCosine>;
    return distance<Stored, VectorMetric::kInnerProduct>;
  });
}

void widen(const void* vector, Element element, size_t n, double* out) {
  with_element(element, [&]<class Stored>(Stored) {
    for (size_t j = 0; j < n; ++j) out[j] = value_of(static_cast<const Stored*>(vector)[j]);
  });
}

}  // namespace

const MeasureKernels measure_kernels{measure, widen};

}  // namespace hashldl::HASHLDL_LEVEL
