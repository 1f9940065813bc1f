// Searching with codes as queries.
#include "bindings/search.hpp"

#include "search/code_queries.hpp"

namespace hashldl {
namespace {

// The distances and ids that a search returns.
class Results {
 public:
  Results(const RowIds& row_ids, bool is_float, std::vector<size_t> shape)
      : distances(is_float ? py::dtype::of<float>() : py::dtype::of<int32_t>(), shape),
        ids(shape),
        distance_data_(static_cast<uint32_t*>(distances.mutable_data())),
        id_data_(ids.mutable_data()),
        row_ids_(row_ids) {}

  void put(size_t at, std::span<const Hit> hits) {
    for (const Hit& hit : hits) {
      distance_data_[at] = hit.distance;
      id_data_[at++] = row_ids_.id_of(hit.row);
    }
  }

  py::array distances;
  Array<int64_t> ids;

 private:
  uint32_t* distance_data_;
  int64_t* id_data_;
  const RowIds& row_ids_;
};

Queries queries_of(const BlockStore& store, const Codes& codes, bool jaccard) {
  require(store.arrangement() == Arrangement::kBits, "the store does not hold bit planes");
  return code_queries(codes.data(), count_codes(store, codes), store.n_bits(),
                      jaccard ? CodeMetric::kJaccard : CodeMetric::kHamming);
}

py::tuple top_k(const Contents& contents, const Codes& codes, bool jaccard, size_t k,
                const Mask& mask, size_t n_threads) {
  const Queries queries = queries_of(contents.store, codes, jaccard);
  const Candidates candidates = candidates_of(contents, mask);
  k = std::min(k, candidates.count);
  check_results(queries.count * k);
  Results results(contents.ids, jaccard, {queries.count, k});
  const auto deliver = [&](size_t query, std::vector<Hit>&& hits) {
    require(hits.size() == k, "the index is damaged");
    results.put(query * k, hits);
  };
  if (k) {
    without_gil(n_threads, [&](Workers& workers) {
      scan(contents.store, candidates.mask, queries, {k}, workers, deliver);
    });
  }
  return py::make_tuple(results.distances, results.ids);
}

// Returns a list of distances and a list of ids, with an array for each query.
py::tuple within(const Contents& contents, const Codes& codes, bool jaccard, uint32_t max_distance,
                 size_t k, const Mask& mask, size_t n_threads) {
  const Queries queries = queries_of(contents.store, codes, jaccard);
  const Candidates candidates = candidates_of(contents, mask);
  require(k > 0, "k must be positive");
  std::vector<std::vector<Hit>> found(queries.count);
  std::atomic<size_t> total{0};
  const auto deliver = [&](size_t query, std::vector<Hit>&& hits) {
    check_results(total += hits.size());
    found[query] = std::move(hits);
  };
  without_gil(n_threads, [&](Workers& workers) {
    scan(contents.store, candidates.mask, queries, {k, max_distance}, workers, deliver);
  });
  Results results(contents.ids, jaccard, {total});
  py::list distances(queries.count), ids(queries.count);
  // Queries that find nothing share one pair of arrays, which have no value to change.
  const py::slice none(0, 0, 1);
  const py::object no_distances = results.distances[none], no_ids = results.ids[none];
  for (size_t query = 0, start = 0; query < queries.count; ++query) {
    const std::vector<Hit> hits = std::move(found[query]);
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

}  // namespace

void bind_search(py::module_& module) {
  module.def("top_k", top_k);
  module.def("within", within);
}

}  // namespace hashldl
