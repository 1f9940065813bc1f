#include "search/nearest.hpp"

#include <cfloat>
#include <cmath>
#include <numeric>
#include <optional>

#include "search/neighbours.hpp"
#include "search/screen.hpp"
#include "search/selection.hpp"

namespace hashldl {
namespace {

// Rounding a row costs as much as measuring it against a few queries.
constexpr size_t kQueriesToScreen = 4;
// A batch of queries shares the rounding of the base, and should stay in the second-level cache.
constexpr size_t kBatchValues = 1 << 18, kBatchNeighbours = 1 << 22;
constexpr size_t kMinBatch = 256, kMaxBatch = 2048;
// From this k on, a pilot search of one row in kPilotStride guesses each query's limit.
constexpr size_t kNeighboursToPilot = 16, kPilotStride = 16;

struct Search {
  const Rows& base;
  const Rows& queries;
  size_t n_features;
  VectorMetric metric;
  const Frame* frame;  // Null where there are too few queries to screen for.
  Workers& workers;
  mutable std::atomic<bool> finite{true};

  std::vector<double> gather(std::span<const size_t> numbers) const {
    std::vector<double> values(numbers.size() * n_features);
    RowWindow window(queries, n_features);
    double* query = values.data();
    for (const size_t number : numbers) {
      const Rows row = window.at(number, 1);
      if (row.is_double) {
        std::copy_n(static_cast<const double*>(row.features), n_features, query);
      } else {
        std::copy_n(static_cast<const float*>(row.features), n_features, query);
      }
      query += n_features;
    }
    return values;
  }

  // Offers the queries the rows from `begin` to `end`, or only one window in `stride`.
  void scan(std::span<const size_t> numbers, size_t begin, size_t end, size_t stride,
            std::span<Neighbours> found) const {
    const std::vector<double> values = gather(numbers);
    const Measure measure =
        measure_kernels().measure(metric, base.is_double ? Element::kFloat64 : Element::kFloat32);
    std::optional<Screen> screen;
    if (frame && numbers.size() >= kQueriesToScreen) {
      screen.emplace(*frame, Rows{values.data(), true, nullptr, numbers.size()});
      for (size_t i = 0; i < found.size(); ++i) screen->set_limit(i, found[i].limit());
    }
    RowWindow window(base, n_features);
    for (size_t first = begin; first < end; first += stride * RowWindow::kRows) {
      workers.check_cancelled();
      const Rows rows = window.at(first, std::min(RowWindow::kRows, end - first));
      const auto offer = [&](size_t query, size_t row) {
        const char* vector = static_cast<const char*>(rows.features) + row * window.row_bytes();
        double distance = measure(&values[query * n_features], vector, n_features);
        if (!std::isfinite(distance)) finite = false, distance = DBL_MAX;
        if (found[query].offer(distance, first + row) && screen) {
          screen->set_limit(query, found[query].limit());
        }
      };
      if (screen) {
        screen->for_each_candidate(rows, offer);
        continue;
      }
      for (size_t row = 0; row < rows.n_rows; ++row) {
        for (size_t query = 0; query < numbers.size(); ++query) offer(query, row);
      }
    }
  }

  // Keeping the best k as they come measures about k ln(n / k) rows, so for a large k a pilot
  // guesses a limit. A query that then finds too few is searched again, and is exact either way.
  std::vector<Neighbours> select(std::span<const size_t> numbers, size_t begin, size_t end,
                                 size_t k) const {
    std::vector<Neighbours> found(numbers.size(), Neighbours(k));
    if (frame && k >= kNeighboursToPilot && end - begin >= kPilotStride * k) {
      std::vector<Neighbours> pilots(numbers.size(), Neighbours(safe_rank(k, 1.0 / kPilotStride)));
      scan(numbers, begin, end, kPilotStride, pilots);
      for (size_t i = 0; i < found.size(); ++i) {
        pilots[i].trim();
        found[i] = Neighbours(k, std::nextafter(pilots[i].limit(), INFINITY));
      }
    }
    scan(numbers, begin, end, 1, found);

    std::vector<size_t> short_ones;
    for (size_t i = 0; i < found.size(); ++i) {
      if (!found[i].is_full()) short_ones.push_back(numbers[i]);
    }
    if (short_ones.empty()) return found;
    std::vector<Neighbours> again(short_ones.size(), Neighbours(k));
    scan(short_ones, begin, end, 1, again);
    auto next = again.begin();
    for (Neighbours& nearest : found) {
      if (!nearest.is_full()) nearest = std::move(*next++);
    }
    return found;
  }
};

}  // namespace

bool find_nearest(const Rows& base, const Rows& queries, size_t n_features, VectorMetric metric,
                  size_t k, Workers& workers, double* distances, int64_t* rows) {
  const size_t n_queries = queries.n_rows;
  if (n_queries == 0) return true;
  std::optional<Frame> frame;
  if (n_queries >= kQueriesToScreen) frame.emplace(base, n_features, metric);
  const Search search{base, queries, n_features, metric, frame ? &*frame : nullptr, workers};
  std::vector<size_t> numbers(n_queries);
  std::iota(numbers.begin(), numbers.end(), 0);

  const auto deliver = [&](size_t query, std::vector<Neighbour> neighbours) {
    workers.check_cancelled();
    sort_neighbours(neighbours);
    for (size_t i = 0; i < k; ++i) {
      distances[query * k + i] = neighbours[i].first < DBL_MAX ? neighbours[i].first : INFINITY;
      rows[query * k + i] = int64_t(neighbours[i].second);
    }
  };

  const double nanoseconds = double(base.n_rows * (n_features + 20)) * (0.1 + 0.006 * n_queries);
  const size_t n_threads = workers.threads_for(nanoseconds);
  if (n_threads > 1 && n_queries < 4 * kPanelQueries * n_threads &&
      base.n_rows / n_threads >= 64 * k) {
    std::vector<std::vector<Neighbours>> parts(n_threads);
    workers.run(n_threads, n_threads, [&](size_t part, size_t) {
      parts[part] = search.select(numbers, base.n_rows * part / n_threads,
                                  base.n_rows * (part + 1) / n_threads, k);
    });
    for (size_t query = 0; query < n_queries; ++query) {
      std::vector<Neighbour> all;
      for (auto& part : parts) {
        for (const Neighbour& neighbour : part[query].take()) all.push_back(neighbour);
      }
      deliver(query, std::move(all));
    }
    return search.finite;
  }

  const size_t max_batch =
      std::min({std::clamp(kBatchValues / n_features, kMinBatch, kMaxBatch),
                ceil_div(kBatchNeighbours, k), ceil_div(32 * kBatchValues, n_features)});
  const size_t n_batches = ceil_div(n_queries, max_batch * n_threads) * n_threads;
  size_t batch = ceil_div(n_queries, n_batches);
  if (batch > kPanelQueries) batch = ceil_div(batch, kPanelQueries) * kPanelQueries;
  workers.run(ceil_div(n_queries, batch), n_threads, [&](size_t task, size_t) {
    size_t query = task * batch;
    const auto own = std::span(numbers).subspan(query, std::min(batch, n_queries - query));
    for (Neighbours& found : search.select(own, 0, base.n_rows, k)) deliver(query++, found.take());
  });
  return search.finite;
}

}  // namespace hashldl
