#include "train/graph_passes.hpp"

#include <algorithm>

#include "bindings/common.hpp"

namespace hashldl {
namespace {

std::pair<Array<double>, size_t> sum_signed_rows(const py::array& values,
                                                 const Array<float>& scales,
                                                 const Array<float>& direction, float threshold,
                                                 size_t n_threads) {
  const bool is_float = py::isinstance<Array<float>>(values);
  require(is_float || py::isinstance<Array<int8_t>>(values),
          "values must be C-ordered float32 or int8");
  const size_t n_rows = scales.size(), width = direction.size();
  require_shape(values, {n_rows, width}, "values");
  require(width % kColumnMultiple == 0, "values must be padded to whole registers");
  const ScaledRows rows{values.data(), is_float, scales.data(), n_rows, width};
  auto sum = zeros<double>({width});
  double* out = sum.mutable_data();
  const size_t n_positive = without_gil(n_threads, [&](Workers& workers) {
    return signed_sum(rows, direction.data(), threshold, workers, out);
  });
  return {sum, n_positive};
}

size_t update_codes(const Array<int32_t>& anchors, const Array<float>& weights,
                    const Array<float>& anchor_scores,
                    const std::optional<Array<float>>& row_scores, Array<uint64_t> codes,
                    std::optional<Array<double>> sums, size_t n_threads) {
  require_shape(anchors, {kAnySize, kAnySize}, "anchors");
  require_shape(anchor_scores, {kAnySize, kAnySize}, "anchor_scores");
  const size_t n_rows = anchors.shape(0), per_row = anchors.shape(1);
  const size_t n_anchors = anchor_scores.shape(0), n_bits = anchor_scores.shape(1);
  require_shape(weights, {n_rows, per_row}, "weights");
  require_shape(codes, {n_rows, words_for(n_bits)}, "codes");
  if (row_scores) require_shape(*row_scores, {n_rows, n_bits}, "row_scores");
  if (sums) require_shape(*sums, {n_anchors, n_bits}, "sums");
  require(n_anchors > 0 && std::all_of(anchors.data(), anchors.data() + anchors.size(),
                                       [&](int32_t anchor) { return size_t(anchor) < n_anchors; }),
          "an anchor's number is out of range");
  const AnchorLinks links{anchors.data(), weights.data(), n_rows, per_row};
  const GraphScores scores{anchor_scores.data(), row_scores ? row_scores->data() : nullptr, n_bits};
  uint64_t* code_data = codes.mutable_data();
  double* sum_data = sums ? sums->mutable_data() : nullptr;
  return without_gil(n_threads, [&](Workers& workers) {
    return update_graph_codes(links, scores, n_anchors, workers, code_data, sum_data);
  });
}

}  // namespace

void bind_graph_passes(py::module_& module) {
  using py::arg;
  module.attr("COLUMN_MULTIPLE") = kColumnMultiple;
  module.def("signed_sum", sum_signed_rows);
  module.def("update_graph_codes", update_codes, arg("anchors"), arg("weights"),
             arg("anchor_scores"), arg("row_scores"), arg("codes").noconvert(),
             arg("sums").noconvert(), arg("n_threads"));
}

}  // namespace hashldl
