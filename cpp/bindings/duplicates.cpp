// Close pairs and groups among an index's own rows.
#include "bindings/contents.hpp"
#include "bindings/metrics.hpp"
#include "duplicates/code_space.hpp"
#include "duplicates/groups.hpp"
#include "duplicates/listed_space.hpp"
#include "duplicates/pairs.hpp"
#include "duplicates/vector_space.hpp"
#include "search/vector_scanner.hpp"

namespace hashldl {
namespace {

constexpr size_t kRowsPerTask = 4096;

// Each row's sketch, and their reach.
using SketchArrays = std::optional<std::pair<Array<float>, double>>;
// The first and second rows of the listed pairs, and a flag for each crowded row.
using Listing = std::optional<std::tuple<Array<uint32_t>, Array<uint32_t>, Array<bool>>>;

std::vector<uint32_t> row_numbers(const Searchable& index) {
  std::vector<uint32_t> rows;
  rows.reserve(index.rows.count);
  for (size_t row = 0; row < index.contents->ids.n_rows(); ++row) {
    if (is_marked(index.rows.mask.get(), row)) rows.push_back(uint32_t(row));
  }
  return rows;
}

Ids as_ids(const std::vector<uint32_t>& rows) {
  Ids ids(rows.size());
  std::ranges::copy(rows, ids.mutable_data());
  return ids;
}

// Returns the same rows with their numbers for ids, their contents, and those numbers.
py::tuple numbered(const Searchable& index) {
  const auto contents = std::make_shared<Contents>(*index.contents);
  const size_t n_rows = contents->ids.n_rows();
  contents->ids = RowIds(n_rows, nullptr, n_rows, check_signals);
  return py::make_tuple(Searchable{contents, index.rows}, contents, as_ids(row_numbers(index)));
}

// The rows of an index under a metric and a radius. There is at least one.
class Duplicates {
 public:
  Duplicates(Searchable index, std::string metric, double radius, SketchArrays sketches,
             Listing listing)
      : index_(std::move(index)),
        metric_(std::move(metric)),
        radius_(radius),
        sketches_(std::move(sketches)),
        listing_(std::move(listing)) {
    const Contents& contents = *index_.contents;
    const size_t n_rows = contents.ids.n_rows();
    require(!rows_.empty(), "there are no rows");
    require(radius >= 0 || (metric_ == "inner_product" && radius < 0),
            "the radius is out of range");
    if (has_codes()) codes_of(contents, Arrangement::kBits);
    require(
        has_codes() || (contents.vectors && contents.vectors->n_features() <= kMaxScreenedFeatures),
        "the index holds no vectors to compare");
    if (sketches_) require_shape(sketches_->first, {n_rows, kAnySize}, "sketches");
    if (!listing_) return;
    const auto& [firsts, seconds, is_crowded] = *listing_;
    require_shape(is_crowded, {n_rows}, "flags");
    require_shape(seconds, {size_t(firsts.size())}, "pairs");
    const auto is_row = [&](uint32_t row) { return row < n_rows; };
    require(std::ranges::all_of(list_of(firsts), is_row) &&
                std::ranges::all_of(list_of(seconds), is_row),
            "a row is past the end of the index");
  }

  py::tuple pairs(size_t most, size_t n_threads, const py::object& progress) const {
    auto found = run(n_threads, progress, [&](Space& space) {
      std::vector<Pair> pairs = close_pairs(space, rows_, most);
      for_each_index(pairs.size(), space.workers, [&](size_t i) {
        pairs[i].key = std::bit_cast<uint64_t>(space.distance(pairs[i].key));
      });
      return pairs;
    });
    Ids firsts(found.size()), seconds(found.size());
    std::ranges::transform(found, firsts.mutable_data(), &Pair::first);
    std::ranges::transform(found, seconds.mutable_data(), &Pair::second);
    const auto distance = [&](size_t i) { return std::bit_cast<double>(found[i].key); };
    return py::make_tuple(firsts, seconds, distance_array(found.size(), distance));
  }

  py::tuple groups(const std::string& name, size_t n_threads, const py::object& progress) const {
    const Grouping method = name == "leader"   ? Grouping::kLeader
                            : name == "butina" ? Grouping::kButina
                                               : Grouping::kComponents;
    std::vector<uint32_t> leaders(rows_.size());
    std::vector<double> distances(rows_.size());
    run(n_threads, progress, [&](Space& space) {
      const std::vector<uint32_t> by_row = find_leaders(space, rows_, method);
      for_each_index(rows_.size(), space.workers, [&](size_t i) {
        leaders[i] = by_row[rows_[i]];
        if (leaders[i] != rows_[i]) distances[i] = space.distance(space.key(leaders[i], rows_[i]));
      });
    });
    const auto distance = [&](size_t i) { return distances[i]; };
    return py::make_tuple(as_ids(rows_), as_ids(leaders), distance_array(rows_.size(), distance));
  }

 private:
  bool has_codes() const { return metric_ == "hamming" || metric_ == "jaccard"; }

  static RowList list_of(const Array<uint32_t>& rows) { return {rows.data(), size_t(rows.size())}; }

  template <class Visit>
  static void for_each_index(size_t count, Workers& workers, const Visit& visit) {
    const size_t n_threads = workers.threads_for(20 * double(count));
    workers.run(ceil_div(count, kRowsPerTask), n_threads, [&](size_t task, size_t) {
      for (size_t i = task * kRowsPerTask; i < std::min(count, (task + 1) * kRowsPerTask); ++i)
        visit(i);
    });
  }

  template <class Distance>
  py::array distance_array(size_t count, const Distance& distance) const {
    const auto filled = [&]<class T>(T) -> py::array {
      Array<T> array(count);
      T* values = array.mutable_data();
      for (size_t i = 0; i < count; ++i) values[i] = T(distance(i));
      return array;
    };
    return metric_ == "hamming" ? filled(int32_t{}) : filled(0.0);
  }

  std::unique_ptr<Space> exact_space(Workers& workers) const {
    const Contents& contents = *index_.contents;
    if (has_codes()) {
      const auto metric = metric_ == "jaccard" ? CodeMetric::kJaccard : CodeMetric::kHamming;
      return code_space(*contents.codes, metric, radius_, workers);
    }
    std::optional<Sketches> sketches;
    if (sketches_) {
      const auto& [points, reach] = *sketches_;
      const Rows rows{points.data(), false, nullptr, size_t(points.shape(0))};
      sketches = {VectorStore(rows, points.shape(1)), reach};
    }
    return vector_space(*contents.vectors, vector_metric(metric_), radius_, sketches, workers);
  }

  // Calls job(space) without the GIL, and `progress` now and then with it.
  template <class Job>
  std::invoke_result_t<Job, Space&> run(size_t n_threads, const py::object& progress,
                                        const Job& job) const {
    std::atomic<double> latest = 0;
    double shown = 0;
    const ReleasedGil released;
    Workers workers(n_threads, [&] {
      released.check_signals();
      if (progress.is_none() || latest <= shown) return;
      const py::gil_scoped_acquire held;
      progress(shown = latest);
    });
    std::unique_ptr<Space> space = exact_space(workers);
    if (listing_) {
      const auto& [firsts, seconds, is_crowded] = *listing_;
      space = listed_space(std::move(space), list_of(firsts), list_of(seconds), is_crowded.data());
    }
    space->report = [&](double share, size_t n_joined) {
      latest = 0.99 * share * double(n_joined) / double(rows_.size());
    };
    return job(*space);
  }

  Searchable index_;
  std::vector<uint32_t> rows_ = row_numbers(index_);
  std::string metric_;
  double radius_;
  SketchArrays sketches_;
  Listing listing_;
};

}  // namespace

void bind_duplicates(py::module_& module) {
  module.def("numbered", numbered);
  py::class_<Duplicates>(module, "Duplicates")
      .def(py::init<Searchable, std::string, double, SketchArrays, Listing>())
      .def("pairs", &Duplicates::pairs)
      .def("groups", &Duplicates::groups);
}

}  // namespace hashldl
