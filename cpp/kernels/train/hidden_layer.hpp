// Kernels for CPNN, whose logit for a row and a label is
// log_prior[label] + the sum over hidden units of output * tanh(drive + label input * label
// weight).
#pragma once

#include <cstddef>

#include "simd/dispatch.hpp"

namespace hashldl {

inline constexpr size_t kNetworkRows = 16;  // The most rows that any level takes side by side.

struct Network {
  size_t n_hidden, n_labels;
  const float* label_inputs;
  const float* label_weights;
  const float* outputs;
  const float* log_prior;
};

struct HiddenLayerKernels {
  // Fills gains (n_hidden x n_labels), which the others read.
  void (*prepare)(const Network&, float* gains);
  // `drives` is n_rows x n_hidden, and `scratch` holds kNetworkRows * (n_hidden + n_labels) values.
  // Logits are given up to a constant.
  void (*logits)(const Network&, const float* gains, const float* drives, size_t n_rows,
                 float* scratch, double* logits);
  // Replaces the drives by the slopes of the cross-entropy with D, and adds its slopes in the label
  // weights and the outputs to `sums` (2 x n_hidden).
  void (*slopes)(const Network&, const float* gains, float* drives, const double* D, size_t n_rows,
                 float* scratch, double* sums);
};
HASHLDL_KERNEL_TABLE(HiddenLayerKernels, hidden_layer_kernels)

}  // namespace hashldl
