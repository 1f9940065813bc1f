// The Gaussian and the softmax, over rows of values.
#pragma once

#include <cstddef>

#include "simd/dispatch.hpp"

namespace hashldl {

// g = exp(-squared distance / width) or, with `multiscale`, g + 0.3 g⁴ + 0.1 g¹⁶.
struct Gaussian {
  float per_width;
  bool multiscale;
};

template <class T>
struct Strided {
  T* values;
  size_t stride;
};

struct ExponentialKernels {
  // A squared distance is a value of `in` plus its row's offset, unless `offsets` is null. `out`
  // may be `in`.
  void (*gaussian)(const Gaussian&, Strided<const float> in, const float* offsets, size_t n_rows,
                   size_t width, Strided<float> out);
  // Turns each row of logits, in place, into a distribution with no exact zero.
  void (*softmax)(double* values, size_t n_rows, size_t width);
};
HASHLDL_KERNEL_TABLE(ExponentialKernels, exponential_kernels)

}  // namespace hashldl
