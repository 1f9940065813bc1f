#include "search/averaging.hpp"

#include "bindings/contents.hpp"

namespace hashldl {
namespace {

std::shared_ptr<Groups> make_groups(const Codes& rows) {
  require_shape(rows, {kAnySize, kAnySize}, "rows");
  const size_t n_rows = rows.shape(0), n_words = rows.shape(1);
  require(n_rows <= kMaxRows && n_words > 0, "rows has the wrong shape");
  return without_gil(1, [&](Workers& workers) {
    return std::make_shared<Groups>(rows.data(), n_rows, n_words, workers);
  });
}

Averager make_averager(std::shared_ptr<Groups> groups, const Array<double>& values) {
  require_shape(values, {groups->group_of_row.size(), kAnySize}, "values");
  return {groups, shared<double>(values), size_t(values.shape(1))};
}

// `hits` has a distance and a group for each of each query's nearest groups.
py::tuple average(const Averager& averager, const Array<uint32_t>& hits, size_t k) {
  require_shape(hits, {kAnySize, kAnySize, 2}, "hits");
  const size_t n_queries = hits.shape(0), depth = hits.shape(1), width = averager.width();
  const std::span all(reinterpret_cast<const Hit*>(hits.data()), n_queries * depth);
  for (Hit hit : all) require(hit.row < averager.groups().sizes.size(), "a group is out of range");
  auto means = new_array<double>({n_queries, width});
  auto is_tied = new_array<bool>({n_queries});
  double* out = means.mutable_data();
  bool* tied = is_tied.mutable_data();
  in_steps(n_queries, depth * width, [&](size_t first, size_t count) {
    for (size_t i = first; i < first + count; ++i) {
      tied[i] = averager.average(all.subspan(i * depth, depth), {&k, 1}, Averager::kNoRow, 0,
                                 out + i * width);
    }
  });
  return py::make_tuple(means, is_tied);
}

BoxedCodes make_boxes(const Contents& distinct) {
  const BlockStore& codes = codes_of(distinct, Arrangement::kBits);
  return without_gil(1, [&](Workers& workers) { return BoxedCodes(codes, workers); });
}

Array<double> average_nearest(const Averager& averager, const Contents& distinct,
                              const BoxedCodes* boxes, const Codes& queries,
                              const std::vector<size_t>& ks,
                              const std::optional<std::vector<uint32_t>>& own, size_t n_threads) {
  const BlockStore& codes = codes_of(distinct, Arrangement::kBits);
  const Groups& groups = averager.groups();
  const size_t n_queries = count_codes(codes, queries);
  require(codes.n_rows() <= groups.sizes.size(), "each code needs its group");
  require(!boxes || (boxes->n_bits() == codes.n_bits() && boxes->n_rows() <= codes.n_rows()),
          "the boxes do not match the codes");
  require(!ks.empty() && ks[0] > 0 && std::is_sorted(ks.begin(), ks.end()), "ks must ascend");
  if (own) {
    require(own->size() == n_queries, "each query needs its own row");
    for (uint32_t row : *own) require(row < groups.group_of_row.size(), "a row is out of range");
  }
  auto means = new_array<double>({ks.size(), n_queries, averager.width()});
  double* out = means.mutable_data();
  without_gil(n_threads, [&](Workers& workers) {
    const uint32_t* own_rows = own ? own->data() : nullptr;
    averager.average_nearest(codes, boxes, queries.data(), n_queries, ks, own_rows, workers, out);
  });
  return means;
}

template <auto Member>
Array<uint32_t> copy_of(const Groups& groups) {
  return Array<uint32_t>((groups.*Member).size(), (groups.*Member).data());
}

}  // namespace

void bind_averaging(py::module_& module) {
  py::class_<Groups, std::shared_ptr<Groups>>(module, "Groups")
      .def(py::init(&make_groups))
      .def_property_readonly("group_of_row", copy_of<&Groups::group_of_row>)
      .def_property_readonly("first_rows", copy_of<&Groups::first_rows>)
      .def_property_readonly("sizes", copy_of<&Groups::sizes>);
  py::class_<BoxedCodes>(module, "BoxedCodes")
      .def(py::init(&make_boxes))
      .def("share_scanned", &BoxedCodes::share_scanned);
  py::class_<Averager>(module, "Averager")
      .def(py::init(&make_averager))
      .def_property_readonly("width", &Averager::width)
      .def("average", average)
      .def("average_nearest", average_nearest);
}

}  // namespace hashldl
