#include "duplicates/vector_space.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <string_view>

#include "core/row_table.hpp"
#include "search/screen.hpp"

namespace hashldl {
namespace {

// A batch of queries shares the rounding of the rows, and should stay in the second-level cache.
constexpr size_t kBatchValues = 1 << 18, kMaxBatch = 4096;
// Rounding leaves a vector up to this far from itself by cosine distance.
constexpr double kCosineNoise = 1e-14;

class VectorSpace final : public Space {
 public:
  VectorSpace(const VectorStore& store, VectorMetric metric, double radius,
              std::optional<Sketches> sketches, Workers& workers)
      : Space(store.n_rows(), workers),
        store_(store),
        metric_(metric),
        limit_(measure_within(radius, metric)),
        sketches_(std::move(sketches)) {
    for (int i = 0; i < 4; ++i) measures_[i] = measure_kernels().measure(metric, Element(i));
  }

  void join(RowList rows, const PairSink& sink) override { find(rows, rows, true, false, sink); }

  void cross(RowList a, RowList b, const PairSink& sink) override {
    const bool swaps = b.size() < a.size();
    find(swaps ? b : a, swaps ? a : b, false, swaps, sink);
  }

  void find_twins(RowList rows, uint32_t* twins) override {
    std::vector<uint64_t> hashes(n_rows);
    RowTable table(rows.size(), 1);
    for (const uint32_t row : rows) {
      if (row % 256 == 0) workers.check_cancelled();
      hashes[row] = std::hash<std::string_view>()(bytes_of(row));
      uint32_t& first = table.slot(hashes.data(), &hashes[row]);
      if (first == RowTable::kMissing) first = row;
      const bool is_twin = first != row && bytes_of(first) == bytes_of(row) &&
                           (metric_ != VectorMetric::kInnerProduct || is_close(key(first, row)));
      twins[row] = is_twin ? first : row;
    }
  }

  // The earlier row is the query, since a cosine rounds differently the other way round.
  uint64_t key(uint32_t a, uint32_t b) const override {
    std::vector<double> query(n_features_);
    read_query(std::min(a, b), query.data());
    return std::bit_cast<uint64_t>(measure(query.data(), std::max(a, b)));
  }

  double distance(uint64_t key) const override {
    const double value = std::bit_cast<double>(key);
    return metric_ == VectorMetric::kEuclidean ? std::sqrt(value) : value;
  }

  bool is_close(uint64_t key) const override { return std::bit_cast<double>(key) <= limit_; }

  // Euclidean and cosine measures are in proportion to the square of a true distance.
  bool is_half_radius(uint64_t key) const override {
    const double noise = metric_ == VectorMetric::kCosine ? 2 * kCosineNoise : 0;
    return metric_ != VectorMetric::kInnerProduct &&
           4.0001 * (std::bit_cast<double>(key) + noise) <= limit_;
  }

 private:
  std::string_view bytes_of(uint32_t row) const {
    const VectorStore::Segment& segment = store_.segment_of(row);
    return {store_.vector(segment, row), store_.row_bytes(segment.element)};
  }

  void read_query(uint32_t row, double* out) const {
    store_.read(row, out);
    if (metric_ != VectorMetric::kCosine) return;
    const double length = std::sqrt(std::transform_reduce(out, out + n_features_, out, 0.0));
    for (size_t j = 0; length > 0 && j < n_features_; ++j) out[j] /= length;
  }

  double measure(const double* query, uint32_t row) const {
    const VectorStore::Segment& segment = store_.segment_of(row);
    const double value = measures_[static_cast<int>(segment.element)](
        query, store_.vector(segment, row), n_features_);
    return metric_ == VectorMetric::kCosine && value < kCosineNoise ? 0 : value + 0.0;
  }

  // With `is_triangle` the lists are the same, and each row looks only at later ones.
  void find(RowList unordered, RowList base, bool is_triangle, bool swaps, const PairSink& sink) {
    if (unordered.empty() || base.empty()) return;
    std::vector<uint32_t> queries(unordered.begin(), unordered.end());
    std::ranges::sort(queries);
    std::vector<uint64_t> mask(mask_words_for(n_rows));
    for (const uint32_t row : base) mask[row / 64] |= uint64_t{1} << row % 64;
    const auto ends = std::ranges::minmax(base);
    const auto first_row = ends.min, last_row = ends.max;

    const size_t width = screened().n_features();
    const double n_values = double(queries.size()) * double(base.size()) * double(width + 20);
    const size_t n_threads = workers.threads_for(0.005 * n_values);
    // A triangle's batches also meet their own rows both ways round, so it needs many.
    const size_t shared = ceil_div(queries.size(), (is_triangle ? 8 : 1) * n_threads);
    const size_t size = std::min({shared, kMaxBatch, ceil_div(kBatchValues, width),
                                  ceil_div(8 * kBatchValues, n_features_)});
    const size_t step = ceil_div(size, kPanelQueries) * kPanelQueries;
    const size_t n_batches = ceil_div(queries.size(), step);
    std::mutex turn;
    workers.run(n_batches, n_threads, [&](size_t task, size_t) {
      const size_t first = task * step;
      const RowList batch = RowList(queries).subspan(first, std::min(step, queries.size() - first));
      PairBuffer found(sink, turn);
      const auto add = [&](uint32_t query, uint32_t row, uint64_t key) {
        found.add(swaps ? Pair{row, query, key} : Pair{query, row, key});
      };
      scan(batch, mask.data(), is_triangle ? batch[0] : first_row, last_row + size_t{1},
           is_triangle, add);
      found.flush();
      const double left = 1 - double(task) / double(n_batches);
      if (is_triangle) report(1 - left * left, queries.size());
    });
  }

  const VectorStore& screened() const { return sketches_ ? sketches_->points : store_; }

  template <class Add>
  void scan(RowList batch, const uint64_t* mask, size_t begin, size_t end, bool is_triangle,
            const Add& add) const {
    const size_t width = screened().n_features();
    std::vector<double> values(batch.size() * n_features_), points;
    for (size_t i = 0; i < batch.size(); ++i) read_query(batch[i], &values[i * n_features_]);
    points.resize(sketches_ ? batch.size() * width : 0);
    for (size_t i = 0; i < points.size(); i += width) screened().read(batch[i / width], &points[i]);
    Screen screen(frame_, (sketches_ ? points : values).data(), batch.size());
    const double limit = sketches_ ? sketches_->reach * sketches_->reach : limit_;
    for (size_t i = 0; i < batch.size(); ++i) screen.set_limit(i, limit);

    VectorWindow window(screened(), mask);
    while (begin < end) {
      workers.check_cancelled();
      begin = window.show(begin, end);
      screen.for_each_candidate(window, [&](size_t i, size_t shown) {
        const uint32_t query = batch[i], row = window.row(shown);
        if (is_triangle && row <= query) return;
        double value = measure(&values[i * n_features_], row);
        if (row < query && metric_ == VectorMetric::kCosine &&
            std::abs(value - limit_) < 100 * kCosineNoise) {
          value = std::bit_cast<double>(key(row, query));
        }
        if (value <= limit_) add(query, row, std::bit_cast<uint64_t>(value));
      });
    }
  }

  const VectorStore& store_;
  const size_t n_features_ = store_.n_features();
  const VectorMetric metric_;
  const double limit_;
  const std::optional<Sketches> sketches_;
  const Frame frame_{screened(), sketches_ ? VectorMetric::kEuclidean : metric_};
  Measure measures_[4];  // For each Element.
};

}  // namespace

std::unique_ptr<Space> vector_space(const VectorStore& store, VectorMetric metric, double radius,
                                    std::optional<Sketches> sketches, Workers& workers) {
  return std::make_unique<VectorSpace>(store, metric, radius, std::move(sketches), workers);
}

}  // namespace hashldl
