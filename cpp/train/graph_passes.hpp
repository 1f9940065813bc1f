// Passes over rows for the graph hashers. Their sums do not depend on the number of threads.
#pragma once

#include "core/parallel.hpp"
#include "kernels/train/graph.hpp"

namespace hashldl {

// With b = +1 for the rows whose product with `direction` exceeds `threshold` and -1 for the
// others, adds the sum of b * row to `sum`. Returns the number of +1s.
size_t signed_sum(const ScaledRows& rows, const float* direction, float threshold, Workers& workers,
                  double* sum);

// GraphKernels::update_codes over all the rows. `sums` has n_anchors rows, or is null.
size_t update_graph_codes(const AnchorLinks& links, const GraphScores& scores, size_t n_anchors,
                          Workers& workers, uint64_t* codes, double* sums);

}  // namespace hashldl
