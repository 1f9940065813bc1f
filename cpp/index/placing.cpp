#include "index/placing.hpp"

#include <cmath>
#include <numeric>
#include <optional>
#include <stdexcept>

#include "index/centre_comparer.hpp"

namespace hashldl {
namespace {

// A query misses a row's nearest cell when it lies along the row's offset u, at length 1, from
// that centre. So the second centre c has the least |x - c|² + this * <u, x - c>², as in SOAR (Sun
// et al. 2023).
constexpr float kAlongOffset = 2;

// Finds <u, x - c> from the sides of the triangle that x and the two centres make.
size_t second_cell(const float* from_row, float* from_first, size_t first, size_t n) {
  const float square = std::max(from_row[first], 1e-30f), per_side = 0.5f / std::sqrt(square);
  for (size_t c = 0; c < n; ++c) {
    const float along = std::min(1e18f, std::abs(square + from_row[c] - from_first[c]) * per_side);
    from_first[c] = from_row[c] + kAlongOffset * along * along;
  }
  from_first[first] = INFINITY;
  return ranking_kernels().least(from_first, n);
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
  const double per_row =
      0.002 * double(n_copies * (centres.width + 100)) * centres.usual_comparisons();
  const size_t n_threads = workers.threads_for(per_row * double(rows.size()));
  std::vector<std::optional<CentreComparer>> comparers(2 * n_threads);
  const auto checked = [&](uint32_t cell) {
    if (cell >= centres.count) throw std::invalid_argument("the index is damaged");
    return cell;
  };

  workers.run(ceil_div(rows.size(), kStep), n_threads, [&](size_t task, size_t worker) {
    const size_t begin = task * kStep, count = std::min(kStep, rows.size() - begin);
    auto &of_rows = comparers[2 * worker], &of_firsts = comparers[2 * worker + 1];
    if (!of_rows) of_rows.emplace(centres, kStep);
    rows.read(centres, begin, count, of_rows->vector(0));
    const size_t as_rows[kStep] = {};
    of_rows->compare({as_rows, count}, false);
    uint32_t* cells = &placing.cells[begin * n_copies];
    uint32_t firsts[kStep];
    for (size_t i = 0; i < count; ++i) {
      const CentreResults found = of_rows->results(i);
      firsts[i] = ranking_kernels().least(found.values, found.size);
      cells[i * n_copies] = checked(found.cell(firsts[i]));
      placing.squares[begin + i] = std::max(found.values[firsts[i]], 0.0f);
    }
    if (n_copies == 1) return;

    if (!of_firsts) of_firsts.emplace(centres, kStep);
    for (size_t i = 0; i < count; ++i) {
      const float *centre = centres[cells[2 * i]], stretch = centres.stretch(cells[2 * i]);
      std::transform(centre, centre + centres.width, of_firsts->vector(i),
                     [=](float value) { return stretch * value; });
    }
    of_firsts->compare_like(*of_rows);
    for (size_t i = 0; i < count; ++i) {
      const CentreResults found = of_rows->results(i);
      const size_t second =
          second_cell(found.values, of_firsts->results(i).values, firsts[i], found.size);
      cells[2 * i + 1] = checked(found.cell(second));
    }
  });
  return placing;
}

// Each task has its own cells, so the order of additions is always the same.
void add_to_cells(const Centres& centres, const RowsToPlace& rows, const uint32_t* cells,
                  Workers& workers, float* sums) {
  const size_t n_features = centres.n_features;
  const size_t n_tasks = workers.threads_for(double(rows.size() * n_features));
  workers.run(n_tasks, n_tasks, [&](size_t task, size_t) {
    std::vector<double> values(n_features);
    std::vector<float> framed(n_features);
    for (size_t i = 0; i < rows.size(); ++i) {
      if (i % kBlockRows == 0) workers.check_cancelled();
      if (cells[i] % n_tasks != task) continue;
      rows.store.read(rows.first + i, values.data());
      centres.to_frame(values.data(), 1, framed.data());
      float* sum = sums + cells[i] * n_features;
      for (size_t j = 0; j < n_features; ++j) sum[j] += framed[j];
    }
  });
}

}  // namespace hashldl
