// Encoding vectors as additive codes, and searching with vectors as queries.
#include "bindings/rows.hpp"
#include "bindings/search.hpp"
#include "search/nearest.hpp"
#include "search/rerank.hpp"
#include "search/weight_queries.hpp"
#include "train/best_signs.hpp"

namespace hashldl {
namespace {

VectorMetric metric_named(const std::string& name) {
  if (name == "euclidean") return VectorMetric::kEuclidean;
  return name == "cosine" ? VectorMetric::kCosine : VectorMetric::kInnerProduct;
}

Element element_of(const py::array& vectors) {
  require(vectors.flags() & py::array::c_style, "vectors must be C-ordered");
  if (vectors.dtype().equal(py::dtype::of<uint8_t>())) return Element::kUint8;
  if (vectors.dtype().equal(py::dtype::of<float>())) return Element::kFloat32;
  if (vectors.dtype().equal(py::dtype::of<double>())) return Element::kFloat64;
  require(vectors.dtype().equal(py::dtype("float16")), "vectors must be uint8 or floats");
  return Element::kFloat16;
}

// A Reranker that owns its arrays.
struct KeptVectors {
  KeptVectors(std::vector<py::array> arrays, size_t n_features, const std::string& metric)
      : segments(std::move(arrays)), reranker(n_features, metric_named(metric)) {
    require(n_features > 0, "vectors need a feature");
    for (const py::array& segment : segments) {
      require_shape(segment, {kAnySize, n_features}, "vectors");
      reranker.add_segment(segment.data(), element_of(segment), segment.shape(0));
    }
  }

  std::vector<py::array> segments;
  Reranker reranker;
};

// The kept vectors, the queries, and how many candidates to measure.
using Rerank = std::optional<std::tuple<const KeptVectors&, py::array, size_t>>;

std::vector<double> in_float64(const Rows& rows, size_t row, size_t width) {
  const auto copy = [&](const auto* values) {
    return std::vector<double>(values + row * width, values + (row + 1) * width);
  };
  return rows.is_double ? copy(static_cast<const double*>(rows.features))
                        : copy(static_cast<const float*>(rows.features));
}

std::vector<Hit> marked_rows(size_t n_rows, const uint64_t* mask) {
  std::vector<Hit> rows;
  for (uint32_t row = 0; row < n_rows; ++row) {
    if (!mask || mask[row / 64] >> row % 64 & 1) rows.push_back({0, row});
  }
  return rows;
}

// Returns distances and ids.
py::tuple search_by_weights(const Contents& contents, const Array<float>& weights,
                            const Array<float>& levels, size_t k, const Mask& mask,
                            const Rerank& rerank, size_t n_threads) {
  const BlockStore& store = contents.store;
  require_shape(weights, {kAnySize, kAnySize}, "weights");
  require_shape(levels, {256}, "levels");
  const size_t n_queries = weights.shape(0), n_bits = weights.shape(1);
  require(store.arrangement() == Arrangement::kBytes && n_bits > 0 && n_bits <= kMaxSigns &&
              store.n_bits() > n_bits,
          "the weights do not match the codes");
  const Candidates candidates = candidates_of(contents, mask);
  const size_t n_candidates = candidates.count;
  k = std::min(k, n_candidates);
  check_results(n_queries * k);
  const Reranker* reranker = rerank ? &std::get<0>(*rerank).reranker : nullptr;
  Rows vectors{};
  if (rerank) {
    vectors = rows_of(std::get<1>(*rerank), reranker->n_features());
    require(!vectors.column_step, "the queries must be C-ordered");
    require(reranker->n_rows() == store.n_rows() && vectors.n_rows == n_queries,
            "the vectors do not match the codes");
  }
  const size_t depth = rerank ? std::clamp(std::get<2>(*rerank), k, n_candidates) : k;
  const uint64_t* marks = candidates.mask;

  auto distance_array = new_array<double>({n_queries, k});
  auto row_array = new_array<int64_t>({n_queries, k});
  double* distances = distance_array.mutable_data();
  int64_t* rows = row_array.mutable_data();
  const auto search = [&](Workers& workers) {
    const auto measure = [&](size_t query, std::span<const Hit> hits) {
      reranker->rerank(in_float64(vectors, query, reranker->n_features()).data(), hits, k, workers,
                       distances + query * k, rows + query * k);
    };
    if (reranker && depth == n_candidates) {
      const auto all = marked_rows(store.n_rows(), marks);
      const double nanoseconds = 0.1 * double(n_queries * depth * (reranker->n_features() + 100));
      return workers.run(n_queries, workers.threads_for(nanoseconds),
                         [&](size_t query, size_t) { measure(query, all); });
    }
    const WeightQueries queries(weights.data(), n_queries, n_bits,
                                std::span<const float, 256>(levels.data(), 256),
                                reranker != nullptr);
    const auto deliver = [&](size_t query, std::vector<Hit>&& hits) {
      require(hits.size() == depth, "the index is damaged");
      if (reranker) return measure(query, hits);
      queries.distances(query, hits, distances + query * k);
      for (size_t i = 0; i < k; ++i) rows[query * k + i] = hits[i].row;
    };
    scan(store, marks, queries.queries(store.n_bits() / 8), {.k = depth, .sorted = !reranker},
         workers, deliver);
  };
  if (k) without_gil(n_threads, search);
  for (int64_t& row : std::span(rows, n_queries * k)) row = contents.ids.id_of(row);
  return py::make_tuple(distance_array, row_array);
}

// Returns distances, rows, and whether all distances were finite.
py::tuple search_exactly(const py::array& base, const py::array& queries, const std::string& metric,
                         size_t k, size_t n_threads) {
  const Rows base_rows = rows_of(base, kAnySize), query_rows = rows_of(queries, base.shape(1));
  const size_t n_features = base.shape(1);
  require(n_features > 0 && n_features <= kMaxScreenedFeatures && k > 0 && k <= base_rows.n_rows,
          "k or the number of features is out of range");
  check_results(query_rows.n_rows * k);
  auto distance_array = new_array<double>({query_rows.n_rows, k});
  auto row_array = new_array<int64_t>({query_rows.n_rows, k});
  double* distances = distance_array.mutable_data();
  int64_t* rows = row_array.mutable_data();
  const bool finite = without_gil(n_threads, [&](Workers& workers) {
    return find_nearest(base_rows, query_rows, n_features, metric_named(metric), k, workers,
                        distances, rows);
  });
  return py::make_tuple(distance_array, row_array, finite);
}

SignSearch make_sign_search(const Array<float>& couplings) {
  require_shape(couplings, {kAnySize, kAnySize}, "couplings");
  const size_t n_bits = couplings.shape(0);
  require(n_bits > 0 && n_bits <= kMaxSigns, "n_bits is out of range");
  require_shape(couplings, {n_bits, n_bits}, "couplings");
  return {couplings.data(), n_bits};
}

Array<float> best_signs(const SignSearch& search, const Array<float>& targets, size_t n_sweeps,
                        size_t n_steps, size_t n_threads) {
  require_shape(targets, {kAnySize, search.n_bits()}, "targets");
  const size_t n_rows = targets.shape(0);
  auto values = new_array<float>({n_rows, search.n_bits()});
  float* out = values.mutable_data();
  without_gil(n_threads, [&](Workers& workers) {
    search.best_signs(targets.data(), n_rows, {n_sweeps, n_steps}, workers, out);
  });
  return values;
}

}  // namespace

void bind_vectors(py::module_& module) {
  py::class_<KeptVectors>(module, "KeptVectors")
      .def(py::init<std::vector<py::array>, size_t, const std::string&>());
  module.def("search_by_weights", search_by_weights);
  module.def("find_nearest", search_exactly);
  py::class_<SignSearch>(module, "SignSearch")
      .def(py::init(&make_sign_search))
      .def("best_signs", best_signs);
}

}  // namespace hashldl
