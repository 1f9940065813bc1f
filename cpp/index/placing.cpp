#include "index/placing.hpp"

#include <cmath>
#include <numeric>
#include <optional>
#include <stdexcept>

namespace hashldl {
namespace {

// A query misses a row's nearest cell when it lies along the row's offset u, at length 1, from
// that centre. So the second centre c has the least |x - c|² + this * <u, x - c>², as in SOAR (Sun
// et al. 2023).
constexpr float kAlongOffset = 1.5f;

// Finds <u, x - c> from the sides of the triangle that x and the two centres make.
uint32_t second_cell(const float* from_row, float* from_first, size_t first, size_t n) {
  const float square = std::max(from_row[first], 1e-30f), per_side = 0.5f / std::sqrt(square);
  for (size_t c = 0; c < n; ++c) {
    const float along = std::min(1e18f, std::abs(square + from_row[c] - from_first[c]) * per_side);
    from_first[c] = std::min(from_row[c] + kAlongOffset * along * along, 3e38f);
  }
  from_first[first] = INFINITY;
  return ranking_kernels().least(from_first, ceil_div(n, kBytePanelColumns) * kBytePanelColumns);
}

}  // namespace

void RowsToPlace::read(const Centres& centres, size_t begin, size_t count, float* out) const {
  std::vector<double> values(centres.n_features), origin(values.size());
  const Measure square = measure_kernels().measure(VectorMetric::kEuclidean, Element::kFloat64);
  for (size_t i = 0; i < count; ++i, out += centres.width) {
    store.read(first + begin + i, values.data());
    const double length =
        by_angle ? std::sqrt(square(origin.data(), values.data(), values.size())) : 1;
    centres.to_frame(values.data(), 1 / std::max(length, 1e-300), out);
  }
}

Placing place(const Centres& centres, const RowsToPlace& rows, size_t n_copies, Workers& workers) {
  constexpr size_t kStep = CentreComparer::kMostVectors;
  Placing placing{std::vector<uint32_t>(rows.size() * n_copies), std::vector<float>(rows.size())};
  const double per_row = 0.002 * double(n_copies * centres.count * (centres.width + 100));
  const size_t n_threads = workers.threads_for(per_row * double(rows.size()));
  std::vector<std::optional<CentreComparer>> comparers(2 * n_threads);

  workers.run(ceil_div(rows.size(), kStep), n_threads, [&](size_t task, size_t worker) {
    const size_t begin = task * kStep, count = std::min(kStep, rows.size() - begin);
    auto &of_rows = comparers[2 * worker], &of_firsts = comparers[2 * worker + 1];
    if (!of_rows) of_rows.emplace(centres, kStep);
    rows.read(centres, begin, count, of_rows->vector(0));
    of_rows->compare(count, false);
    uint32_t* cells = &placing.cells[begin * n_copies];
    for (size_t i = 0; i < count; ++i) {
      const float* squares = of_rows->results(i);
      const uint32_t first = cells[i * n_copies] = ranking_kernels().least(squares, centres.stride);
      if (first >= centres.count) throw std::invalid_argument("the index is damaged");
      placing.squares[begin + i] = std::max(squares[first], 0.0f);
    }
    if (n_copies == 1) return;

    if (!of_firsts) of_firsts.emplace(centres, kStep);
    for (size_t i = 0; i < count; ++i) {
      const float *centre = centres[cells[2 * i]], stretch = centres.stretch(cells[2 * i]);
      std::transform(centre, centre + centres.width, of_firsts->vector(i),
                     [=](float value) { return stretch * value; });
    }
    of_firsts->compare(count, false);
    for (size_t i = 0; i < count; ++i) {
      cells[2 * i + 1] =
          second_cell(of_rows->results(i), of_firsts->results(i), cells[2 * i], centres.count);
    }
  });
  return placing;
}

}  // namespace hashldl
