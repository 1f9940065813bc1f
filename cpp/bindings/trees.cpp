#include "bindings/common.hpp"
#include "trees/growing.hpp"
#include "trees/tree_sums.hpp"

namespace hashldl {
namespace {

Bins make_bins(const Array<double>& X, const Array<double>& edges) {
  require_shape(X, {kAnySize, kAnySize}, "X");
  const size_t n_rows = X.shape(0), n_columns = X.shape(1);
  require_shape(edges, {n_columns, kAnySize}, "edges");
  require(n_rows < UINT32_MAX && n_columns > 0 && n_columns < (1 << 23), "X has the wrong shape");
  require(size_t(edges.shape(1)) <= kMaxEdges, "there are too many edges");
  return without_gil(1, [&](Workers& workers) {
    return Bins(X.data(), n_rows, n_columns, edges.data(), edges.shape(1), workers);
  });
}

LabelledBins labelled(const Bins& bins, const Array<float>& labels, const Array<float>& weights) {
  require_shape(labels, {bins.n_rows, kAnySize}, "labels");
  require_shape(weights, {bins.n_rows}, "weights");
  require(labels.shape(1) > 0, "there are no labels");
  return {bins, labels.data(), weights.data(), size_t(labels.shape(1))};
}

std::vector<uint32_t> rows_where(const Bins& bins, const Array<bool>& flags, bool wanted) {
  require_shape(flags, {bins.n_rows}, "held_out");
  std::vector<uint32_t> rows;
  for (uint32_t i = 0; i < bins.n_rows; ++i) {
    if (flags.data()[i] == wanted) rows.push_back(i);
  }
  return rows;
}

// The roots, each node's column, cut and left child, and the leaves' values.
py::tuple as_arrays(const GrownTrees& trees, size_t width) {
  auto nodes = new_array<uint32_t>({trees.nodes.size(), 3});
  auto values = new_array<float>({trees.values.size() / width, width});
  std::ranges::copy(trees.nodes, reinterpret_cast<GrownTrees::Node*>(nodes.mutable_data()));
  std::ranges::copy(trees.values, values.mutable_data());
  return py::make_tuple(Array<uint32_t>(trees.roots.size(), trees.roots.data()), nodes, values);
}

py::tuple forest(const Bins& bins, const Array<float>& labels, const Array<float>& weights,
                 const Array<bool>& held_out, size_t n_trees, size_t n_tries, float min_weight,
                 uint64_t seed) {
  const LabelledBins data = labelled(bins, labels, weights);
  const auto rows = rows_where(bins, held_out, false);
  const auto grow = [&](Workers& workers) {
    return grow_forest(data, rows, {n_trees, n_tries, min_weight, seed}, workers);
  };
  return as_arrays(without_gil(1, grow), data.n_labels);
}

py::tuple boosted(const Bins& bins, const Array<float>& labels, const Array<float>& weights,
                  const Array<bool>& held_out, const Array<float>& prior, size_t max_rounds,
                  size_t patience, size_t max_leaves, float rate, float ridge, float min_weight,
                  float column_share, uint64_t seed) {
  const LabelledBins data = labelled(bins, labels, weights);
  require_shape(prior, {data.n_labels}, "prior");
  require(max_leaves > 0 && ridge > 0, "max_leaves and ridge must be above 0");
  const auto rows = rows_where(bins, held_out, false), others = rows_where(bins, held_out, true);
  const BoostSettings settings{max_rounds, patience,   max_leaves,   rate,
                               ridge,      min_weight, column_share, seed};
  const auto grow = [&](Workers& workers) {
    return boost(data, prior.data(), rows, others, settings, workers);
  };
  return as_arrays(without_gil(1, grow), data.n_labels);
}

TreeSums make_sums(const Array<uint32_t>& roots, const Array<uint32_t>& columns,
                   const Array<double>& thresholds, const Array<uint32_t>& lefts,
                   const Array<float>& values) {
  const size_t n_nodes = lefts.size();
  require(n_nodes < UINT32_MAX, "the trees are too large");
  require_shape(columns, {n_nodes}, "columns");
  require_shape(thresholds, {n_nodes}, "thresholds");
  require_shape(values, {kAnySize, kAnySize}, "values");
  return TreeSums({roots.data(), size_t(roots.size())}, columns.data(), thresholds.data(),
                  {lefts.data(), n_nodes}, values.data(), values.shape(0), values.shape(1));
}

Array<double> sum_leaves(const TreeSums& trees, const Array<double>& X, size_t n_threads) {
  require_shape(X, {kAnySize, kAnySize}, "X");
  const size_t n_rows = X.shape(0), n_columns = X.shape(1);
  require(n_columns >= trees.least_columns(), "X has too few columns");
  auto sums = new_array<double>({n_rows, trees.width()});
  double* out = sums.mutable_data();
  without_gil_unless(n_rows * trees.n_trees() < (1 << 14), n_threads, [&](Workers& workers) {
    trees.sum(X.data(), n_rows, n_columns, workers, out);
  });
  return sums;
}

}  // namespace

void bind_trees(py::module_& module) {
  using namespace py::literals;
  py::class_<Bins>(module, "Bins")
      .def(py::init(&make_bins))
      .def("forest", forest, "labels"_a, "weights"_a, "held_out"_a, "n_trees"_a, "n_tries"_a,
           "min_weight"_a, "seed"_a)
      .def("boosted", boosted, "labels"_a, "weights"_a, "held_out"_a, "prior"_a, "max_rounds"_a,
           "patience"_a, "max_leaves"_a, "rate"_a, "ridge"_a, "min_weight"_a, "column_share"_a,
           "seed"_a);
  py::class_<TreeSums>(module, "TreeSums").def(py::init(&make_sums)).def("sum", sum_leaves);
}

}  // namespace hashldl
