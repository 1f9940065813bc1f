// Evaluates a kernel regression without ever holding its kernel values.
#pragma once

#include "kernels/train/exponentials.hpp"
#include "train/sign_pass.hpp"

namespace hashldl {

// `anchors` takes a row of `points` to its squared distances, less that row's `squares`. Adds the
// Gaussians of those, times `coefficients` (anchors x outputs), to `sums` (n_rows x outputs).
void add_gaussian_sums(const float* points, const float* squares, size_t n_rows,
                       const Weights& anchors, const Gaussian& curve, const Weights& coefficients,
                       Workers& workers, double* sums);

}  // namespace hashldl
