// Each kind of search, and its results as arrays.
#include <cfloat>
#include <cmath>

#include "bindings/contents.hpp"
#include "bindings/rows.hpp"
#include "kernels/train/annealing.hpp"
#include "search/cell_search.hpp"
#include "search/code_probes.hpp"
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
  Key (*bits_of)(Key distance) = nullptr;  // Null where they are the same.
};

template <class Key>
class Results {
 public:
  Results(const RowIds& row_ids, const Shown<Key>& shown, std::vector<size_t> shape)
      : distances(shown.type, shape), ids(shape), row_ids_(row_ids), bits_of_(shown.bits_of) {}

  void put(size_t at, std::span<const Ranked<Key>> hits) {
    for (const auto& hit : hits) {
      distance_data_[at] = bits_of_ ? bits_of_(hit.distance) : hit.distance;
      id_data_[at++] = row_ids_.id_of(hit.row);
    }
  }

  py::array distances;
  Ids ids;

 private:
  Key* distance_data_ = static_cast<Key*>(distances.mutable_data());
  int64_t* id_data_ = ids.mutable_data();
  const RowIds& row_ids_;
  Key (*bits_of_)(Key);
};

Shown<uint32_t> shown(CodeMetric metric) {
  const bool is_float = metric == CodeMetric::kJaccard;
  return {is_float ? py::dtype::of<float>() : py::dtype::of<int32_t>()};
}

Shown<uint64_t> shown(VectorMetric metric) {
  const auto root = [](uint64_t key) {
    return std::bit_cast<uint64_t>(std::sqrt(distance_of(key)));
  };
  return {py::dtype::of<double>(),
          metric == VectorMetric::kEuclidean ? +root : float_bits<uint64_t>};
}

// The greatest distance that is shown as at most `radius`.
uint64_t key_within(double radius, VectorMetric metric) {
  if (metric != VectorMetric::kEuclidean) return key_of(radius);
  double square = std::min(radius * radius, DBL_MAX);
  while (std::sqrt(square) > radius) square = std::nextafter(square, 0);
  while (std::sqrt(std::nextafter(square, INFINITY)) <= radius)
    square = std::nextafter(square, INFINITY);
  return key_of(square);
}

CodeMetric code_metric(bool jaccard) {
  return jaccard ? CodeMetric::kJaccard : CodeMetric::kHamming;
}

VectorMetric vector_metric(const std::string& name) {
  if (name == "euclidean") return VectorMetric::kEuclidean;
  return name == "cosine" ? VectorMetric::kCosine : VectorMetric::kInnerProduct;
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

// Returns a list of distances and a list of ids, with an array for each query.
template <class Key>
py::tuple within(const Searchable& index, const Shown<Key>& shown, const Scanner<Key>& scanner,
                 const SelectionRule<Key>& rule, size_t most, size_t n_threads) {
  require(rule.k > 0, "k must be positive");
  auto found = without_gil(n_threads, [&](Workers& workers) {
    return collect(scanner, rule, std::min(most, kMaxResults), workers);
  });
  size_t total = 0;
  for (const auto& hits : found) total += hits.size();
  Results<Key> results(index.contents->ids, shown, {total});
  py::list distances(found.size()), ids(found.size());
  // Queries that find nothing share one pair of arrays, which have no value to change.
  const py::slice none(0, 0, 1);
  const py::object no_distances = results.distances[none], no_ids = results.ids[none];
  for (size_t query = 0, start = 0; query < found.size(); ++query) {
    const auto hits = std::move(found[query]);
    if (hits.empty()) {
      distances[query] = no_distances, ids[query] = no_ids;
      continue;
    }
    results.put(start, hits);
    const py::slice share(py::ssize_t(start), py::ssize_t(start + hits.size()), 1);
    distances[query] = results.distances[share], ids[query] = results.ids[share];
    start += hits.size();
  }
  return py::make_tuple(distances, ids);
}

py::tuple nearest_codes(const Searchable& index, const Codes& codes, bool jaccard, size_t k,
                        size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBits);
  const CodeMetric metric = code_metric(jaccard);
  const Probes probes =
      code_probes(codes.data(), count_codes(store, codes), store.n_bits(), metric);
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    search(block_scanner(store, index.rows.mask.get(), probes), {k}, workers, deliver);
  };
  return top_k(index, shown(metric), probes.count, k, n_threads, job);
}

py::tuple codes_within(const Searchable& index, const Codes& codes, bool jaccard, double radius,
                       size_t k, size_t most, size_t n_threads) {
  const BlockStore& store = codes_of(*index.contents, Arrangement::kBits);
  const CodeMetric metric = code_metric(jaccard);
  const Probes probes =
      code_probes(codes.data(), count_codes(store, codes), store.n_bits(), metric);
  return within(index, shown(metric), block_scanner(store, index.rows.mask.get(), probes),
                {k, code_distance(radius, metric)}, most, n_threads);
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
  return within(index, shown(exact.metric), exact.scanner(index.rows.mask.get(), index.rows.count),
                {k, key_within(radius, exact.metric)}, most, n_threads);
}

// Also returns each query's cost, as a share of an exact search's.
py::tuple nearest_in_cells(const Searchable& index, const py::array& queries,
                           const std::string& metric, size_t k, const std::array<double, 4>& effort,
                           std::optional<size_t> fixed_depth, size_t n_threads) {
  require(index.contents->cells != nullptr, "the index has no cells");
  const VectorStore rows = queries_for(*index.contents, queries);
  const VectorQueries exact(*index.contents->vectors, rows, vector_metric(metric));
  auto costs = zeros<double>({rows.n_rows()});
  double* cost_data = costs.mutable_data();
  const auto job = [&](size_t k, Workers& workers, const auto& deliver) {
    const auto [breadth, miss, budget, strange] = effort;
    search_cells(*index.contents->cells, index.rows, exact, k,
                 {breadth, miss, budget, strange, fixed_depth}, workers, deliver, cost_data);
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
  module.def("nearest_vectors", nearest_vectors);
  module.def("vectors_within", vectors_within);
  module.def("nearest_in_cells", nearest_in_cells);
  module.def("nearest_rows", nearest_rows);
  module.def("best_scores", best_scores);
  module.def("best_reranked", best_reranked);
}

}  // namespace hashldl
