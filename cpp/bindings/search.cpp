// Each kind of search, and its results as arrays.
#include <cmath>

#include "bindings/contents.hpp"
#include "bindings/metrics.hpp"
#include "bindings/rows.hpp"
#include "kernels/train/annealing.hpp"
#include "search/cell_search.hpp"
#include "search/code_search.hpp"
#include "search/code_tables.hpp"
#include "search/count_order.hpp"
#include "search/jaccard.hpp"
#include "search/screen.hpp"
#include "search/vector_scanner.hpp"
#include "search/weight_probes.hpp"

namespace hashldl {
namespace {

// 12 GB of distances and ids, or more.
constexpr size_t kMaxResults = 1'000'000'000;

// How a kind of distance is shown to Python.
template <class Key>
struct Shown {
  py::dtype type;
  double (*value_of)(Key distance) = nullptr;  // Null where the key is shown, as int32.
};

template <class Key>
class Results {
 public:
  Results(const RowIds& row_ids, const Shown<Key>& shown, std::vector<size_t> shape)
      : distances(shown.type, shape), ids(shape), row_ids_(row_ids), value_of_(shown.value_of) {}

  void put(size_t at, std::span<const Ranked<Key>> hits) {
    for (const auto& hit : hits) {
      if (value_of_) {
        static_cast<double*>(distance_data_)[at] = value_of_(hit.distance);
      } else {
        static_cast<int32_t*>(distance_data_)[at] = int32_t(hit.distance);
      }
      id_data_[at++] = row_ids_.id_of(hit.row);
    }
  }

  py::array distances;
  Ids ids;

 private:
  void* distance_data_ = distances.mutable_data();
  int64_t* id_data_ = ids.mutable_data();
  const RowIds& row_ids_;
  double (*value_of_)(Key);
};

Shown<uint32_t> shown(CodeMetric metric) {
  if (metric == CodeMetric::kJaccard) return {py::dtype::of<double>(), jaccard_distance};
  return {py::dtype::of<int32_t>()};
}

Shown<uint64_t> shown(VectorMetric metric) {
  const auto root = [](uint64_t key) { return std::sqrt(distance_of(key)); };
  return {py::dtype::of<double>(), metric == VectorMetric::kEuclidean ? +root : distance_of};
}

CodeMetric code_metric(bool jaccard) {
  return jaccard ? CodeMetric::kJaccard : CodeMetric::kHamming;
}

// A third of the memory that the package may use, of which it allows each hit 48 bytes.
size_t shortcut_bytes() {
  static size_t bytes = 0;
  if (!bytes)
    bytes = 16 * py::module_::import("hashldl._base.limits").attr("max_hits")().cast<size_t>();
  return bytes;
}

// array[start:start + count], in a third of the time: a query may take less than two slices do.
py::object part_of(py::array& array, size_t start, size_t count) {
  const auto& numpy = py::detail::npy_api::get();
  Py_intptr_t shape = Py_intptr_t(count);
  auto part = py::reinterpret_steal<py::object>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, array.dtype().release().ptr(), 1, &shape, nullptr,
      static_cast<char*>(array.mutable_data()) + start * array.itemsize(),
      py::detail::npy_api::NPY_ARRAY_WRITEABLE_, nullptr));
  if (!part || numpy.PyArray_SetBaseObject_(part.ptr(), array.inc_ref().ptr())) {
    throw py::error_already_set();
  }
  return part;
}

// Returns the distances and ids that job(k, workers, deliver) finds, with k cut to the candidates.
template <class Key, class Job>
py::tuple top_k(const Searchable& index, const Shown<Key>& shown, size_t n_queries, size_t k,
                size_t n_threads, const Job& job) {
  k = std::min(k, index.rows.count);
  Tally{kMaxResults}.add(n_queries * k);
  Results<Key> results(index.contents->ids, shown, {n_queries, k});
  const Deliver<Key> deliver = [&](size_t query, auto&& hits) {
    require(hits.size() == k, "the index is damaged");
    results.put(query * k, hits);
  };
  if (k) without_gil(n_threads, [&](Workers& workers) { job(k, workers, deliver); });
  return py::make_tuple(results.distances, results.ids);
}

// Returns a list of distances and a list of ids, with an array for each query, from what
// job(rule, workers, deliver) finds.
template <class Key, class Job>
py::tuple within(const Searchable& index, const Shown<Key>& shown, size_t n_queries,
                 const SelectionRule<Key>& rule, size_t most, size_t n_threads, const Job& job) {
  require(rule.k > 0, "k must be positive");
  auto found = without_gil(n_threads, [&](Workers& workers) {
    const auto run = [&](const auto& rule, const auto& deliver) { job(rule, workers, deliver); };
    return collect(run, n_queries, index.rows.count, rule, std::min(most, kMaxResults));
  });
  size_t total = 0;
  for (const auto& hits : found) total += hits.size();
  Results<Key> results(index.contents->ids, shown, {total});
  py::list distances(found.size()), ids(found.size());
  // Queries that find nothing share one pair of arrays, which have no value to change.
  const py::object no_distances = part_of(results.distances, 0, 0),
                   no_ids = part_of(results.ids, 0, 0);
  for (size_t query = 0, start = 0; query < found.size(); ++query) {
    const auto hits = std::move(found[query]);
    if (hits.empty()) {
      distances[query] = no_distances, ids[query] = no_ids;
      continue;
    }
    results.put(start, hits);
    distances[query] = part_of(results.distances, start, hits.size());
    ids[query] = part_of(results.ids, start, hits.size());
    start += hits.size();
  }
  return py::make_tuple(distances, ids);
}

py::tuple nearest_codes(const Searchable& index, const Codes& codes, bool jaccard, size_t k,
                        size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBits);
  const CodeMetric metric = code_metric(jaccard);
  const size_t n_queries = count_codes(store, codes);
  CodeSearch search(store, index.rows, codes.data(), n_queries, metric, shortcut_bytes());
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    search.run({k}, workers, deliver);
  };
  return top_k(index, shown(metric), n_queries, k, n_threads, job);
}

py::tuple codes_within(const Searchable& index, const Codes& codes, bool jaccard, double radius,
                       size_t k, size_t most, size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBits);
  const CodeMetric metric = code_metric(jaccard);
  const size_t n_queries = count_codes(store, codes);
  CodeSearch search(store, index.rows, codes.data(), n_queries, metric, shortcut_bytes());
  const auto job = [&](const auto& rule, Workers& workers, const auto& deliver) {
    search.run(rule, workers, deliver);
  };
  return within(index, shown(metric), n_queries, {k, code_limit(radius, metric, store.n_bits())},
                most, n_threads, job);
}

// How many rows the tables and the order by bit count hold, for tests and benchmarks.
py::tuple shortcut_rows(const Searchable& index) {
  const Shortcuts& all = codes_of(*index.contents, Arrangement::kBits).shortcuts();
  const auto n_rows = [](const auto& slot) { return slot.built ? slot.built->n_rows() : 0; };
  return py::make_tuple(n_rows(all.tables), n_rows(all.by_count));
}

VectorStore queries_for(const Contents& contents, const py::array& queries) {
  require(contents.vectors.has_value(), "the index holds no vectors");
  const size_t n_features = contents.vectors->n_features();
  require(n_features <= kMaxScreenedFeatures, "the vectors have too many features");
  return {rows_of(queries, n_features), n_features};
}

// Also returns whether all distances were finite.
py::tuple nearest_vectors(const Searchable& index, const py::array& queries,
                          const std::string& metric, size_t k, size_t n_threads) {
  const VectorStore rows = queries_for(*index.contents, queries);
  const VectorQueries exact(*index.contents->vectors, rows, vector_metric(metric));
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    search(exact.scanner(index.rows.mask.get(), index.rows.count), {k}, workers, deliver);
  };
  const py::tuple found = top_k(index, shown(exact.metric), rows.n_rows(), k, n_threads, job);
  return py::make_tuple(found[0], found[1], exact.finite.load());
}

py::tuple vectors_within(const Searchable& index, const py::array& queries,
                         const std::string& metric, double radius, size_t k, size_t most,
                         size_t n_threads) {
  const VectorStore rows = queries_for(*index.contents, queries);
  const VectorQueries exact(*index.contents->vectors, rows, vector_metric(metric));
  const auto job = [&](const auto& rule, Workers& workers, const auto& deliver) {
    search(exact.scanner(index.rows.mask.get(), index.rows.count), rule, workers, deliver);
  };
  const uint64_t limit = key_of(measure_within(radius, exact.metric));
  return within(index, shown(exact.metric), rows.n_rows(), {k, limit}, most, n_threads, job);
}

// Also returns each query's cost, as a share of an exact search's.
py::tuple nearest_in_cells(const Searchable& index, const py::array& queries,
                           const std::string& metric, size_t k, const std::array<double, 7>& effort,
                           std::optional<size_t> fixed_depth, size_t n_threads) {
  require(index.contents->cells != nullptr, "the index has no cells");
  const VectorStore rows = queries_for(*index.contents, queries);
  const VectorQueries exact(*index.contents->vectors, rows, vector_metric(metric));
  auto costs = zeros<double>({rows.n_rows()});
  double* cost_data = costs.mutable_data();
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    const auto [breadth, margin, usual_cells, n_rows, miss, budget, strange] = effort;
    search_cells(*index.contents->cells, index.rows, exact, k,
                 {breadth, margin, usual_cells, n_rows, miss, budget, strange, fixed_depth},
                 workers, deliver, cost_data);
  };
  const py::tuple found = top_k(index, shown(exact.metric), rows.n_rows(), k, n_threads, job);
  return py::make_tuple(found[0], found[1], costs);
}

py::tuple nearest_rows(const py::array& base, const py::array& queries, const std::string& metric,
                       size_t k, size_t n_threads) {
  const Rows rows = rows_of(base, kAnySize);
  const auto view = std::make_shared<Contents>(
      Contents{{rows.n_rows, nullptr, 0, check_signals}, {}, VectorStore(rows, base.shape(1))});
  return nearest_vectors({view, view->ids.candidates()}, queries, metric, k, n_threads);
}

// Each query's weight for each bit, the bias of each value of a row's last byte, and a usual bias.
using Weighted = std::tuple<Array<float>, Array<float>, float>;

WeightQueries weight_queries(const BlockStore& store, const Weighted& weighted, bool rough) {
  const auto& [weights, levels, usual] = weighted;
  require_shape(weights, {kAnySize, kAnySize}, "weights");
  require_shape(levels, {256}, "levels");
  const size_t n_bits = weights.shape(1);
  require(n_bits > 0 && n_bits <= kMaxSigns && n_bits < store.n_bits(),
          "the weights do not match the codes");
  const std::span<const float, 256> biases(levels.data(), 256);
  return {weights.data(), size_t(weights.shape(0)), n_bits, biases, usual, rough};
}

py::tuple best_scores(const Searchable& index, const Weighted& weighted, size_t k,
                      size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBytes);
  const WeightQueries queries = weight_queries(store, weighted, false);
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    queries.search(store, index.rows.mask.get(), k, workers, deliver);
  };
  return top_k(index, shown(VectorMetric::kInnerProduct), queries.size(), k, n_threads, job);
}

py::tuple best_reranked(const Searchable& index, const Weighted& weighted, const py::array& queries,
                        const std::string& metric, size_t k, size_t depth, size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBytes);
  const WeightQueries rough = weight_queries(store, weighted, true);
  const VectorStore rows = queries_for(*index.contents, queries);
  require(rows.n_rows() == rough.size(), "the weights do not match the queries");
  const VectorQueries exact(*index.contents->vectors, rows, vector_metric(metric));
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    rough.search(store, index.rows.mask.get(), k, std::max(k, depth), exact, workers, deliver);
  };
  return top_k(index, shown(exact.metric), rows.n_rows(), k, n_threads, job);
}

}  // namespace

void bind_search(py::module_& module) {
  module.def("nearest_codes", nearest_codes);
  module.def("codes_within", codes_within);
  module.def("shortcut_rows", shortcut_rows);
  module.def("nearest_vectors", nearest_vectors);
  module.def("vectors_within", vectors_within);
  module.def("nearest_in_cells", nearest_in_cells);
  module.def("nearest_rows", nearest_rows);
  module.def("best_scores", best_scores);
  module.def("best_reranked", best_reranked);
}

}  // namespace hashldl
