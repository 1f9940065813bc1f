// Views of NumPy arrays as the rows that training passes read.
#pragma once

#include "bindings/common.hpp"
#include "kernels/vectors/rows.hpp"

namespace hashldl {

// Features are never converted here, so that no pass copies its input unnoticed.
inline Rows rows_of(const py::array& features, size_t n_features) {
  const bool is_double = py::isinstance<py::array_t<double>>(features);
  require(is_double || py::isinstance<py::array_t<float>>(features),
          "features must be float32 or float64");
  require_shape(features, {kAnySize, n_features}, "features");
  Rows rows{features.data(), is_double, nullptr, size_t(features.shape(0))};
  if (features.flags() & py::array::c_style) return rows;
  const py::ssize_t size = features.itemsize(), step = features.strides(1);
  require(features.strides(0) == size && step > 0 && step % size == 0,
          "the features' rows or their columns must be contiguous");
  rows.column_step = step / size;
  return rows;
}

}  // namespace hashldl
