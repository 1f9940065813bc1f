#include "search/vector_scanner.hpp"

#include <cmath>

#include "search/screen.hpp"

namespace hashldl {
namespace {

// Rounding a row costs as much as measuring it against a few queries.
constexpr size_t kQueriesToScreen = 4;
// A batch of queries shares the rounding of the base, and should stay in the second-level cache.
constexpr size_t kBatchValues = 1 << 18, kUsualBatch = 256, kMaxBatch = 2048;

class VectorBatch final : public Batch<uint64_t> {
 public:
  VectorBatch(const VectorQueries& all, const uint64_t* mask, std::span<const size_t> queries,
              Workers& workers)
      : all_(all),
        n_features_(all.base.n_features()),
        values_(queries.size() * n_features_),
        window_(all.base, mask),
        workers_(workers) {
    for (size_t i = 0; i < queries.size(); ++i)
      all.queries.read(queries[i], &values_[i * n_features_]);
    if (queries.size() >= kQueriesToScreen) {
      screen_.emplace(Frame(all.base, all.metric), values_.data(), queries.size());
    }
  }

  void scan(RowRange rows, Selections selections, bool) override {
    const auto set_limit = [&](size_t query) {
      if (screen_) screen_->set_limit(query, distance_of(*selections[query].limit()));
    };
    const auto offer = [&](size_t query, size_t i) {
      const double* values = &values_[query * n_features_];
      const Neighbour found =
          all_.measure(values, window_.vector(i), window_.element(), window_.row(i));
      if (selections[query].offer(found)) set_limit(query);
    };
    for (size_t query = 0; query < selections.size(); ++query) set_limit(query);
    for (size_t next = rows.begin; next < rows.end;) {
      workers_.check_cancelled();
      next = window_.show(next, rows.end);
      if (screen_) screen_->for_each_candidate(window_, offer);
      for (size_t i = 0; !screen_ && i < window_.size(); ++i) {
        for (size_t query = 0; query < selections.size(); ++query) offer(query, i);
      }
    }
  }

 private:
  const VectorQueries& all_;
  size_t n_features_;
  std::vector<double> values_;
  VectorWindow window_;
  std::optional<Screen> screen_;
  Workers& workers_;
};

}  // namespace

VectorQueries::VectorQueries(const VectorStore& base, const VectorStore& queries,
                             VectorMetric metric)
    : base(base), queries(queries), metric(metric) {
  for (int i = 0; i < 4; ++i) measures_[i] = measure_kernels().measure(metric, Element(i));
}

Neighbour VectorQueries::measure(const double* query, const void* vector, Element element,
                                 uint32_t row) const {
  double distance = measures_[static_cast<int>(element)](query, vector, base.n_features());
  if (!std::isfinite(distance)) finite = false, distance = INFINITY;
  return {key_of(distance), row};
}

Scanner<uint64_t> VectorQueries::scanner(const uint64_t* mask, size_t count) const {
  const auto prepare = [=, this](std::span<const size_t> batch, Workers& workers) {
    return std::make_unique<VectorBatch>(*this, mask, batch, workers);
  };
  const size_t n_features = base.n_features();
  const size_t cached = std::clamp(kBatchValues / n_features, kUsualBatch, kMaxBatch);
  const size_t max_batch = std::min(cached, ceil_div(32 * kBatchValues, n_features));
  const double values = double(n_features + 20), share = double(count) / double(base.n_rows() + 1);
  return {.n_rows = base.n_rows(),
          .n_queries = queries.n_rows(),
          .prepare = prepare,
          .grain = VectorWindow::kRows,
          .min_batch = std::min(kPanelQueries, max_batch),
          .max_batch = max_batch,
          .per_fetch = 0.4 * values * share,
          .per_comparison = (simd_level() == SimdLevel::kAvx512 ? 0.006 : 0.016) * values * share,
          .per_hit = 40 + 0.2 * values};
}

}  // namespace hashldl
