#include "train/gaussian_sums.hpp"

#include "core/buffer.hpp"

namespace hashldl {
namespace {

// Large coefficients cancel one another, so only this many terms are summed in float32.
constexpr size_t kGroupAnchors = 128;

}  // namespace

void add_gaussian_sums(const float* points, const float* squares, size_t n_rows,
                       const Weights& anchors, const Gaussian& curve, const Weights& coefficients,
                       Workers& workers, double* sums) {
  const size_t width = anchors.width(), stride = tile_stride(width);
  const size_t n_anchors = anchors.n_bits(), n_outputs = coefficients.n_bits();
  const auto add_tile = [&](size_t task, size_t) {
    const size_t first = task * kTileRows, count = std::min(kTileRows, n_rows - first);
    const size_t n_padded = count == 1 ? 1 : kPaddedTileRows;
    const auto memory = zeroed<float>(n_padded * (stride + kGroupAnchors + kPanelBits));
    float *tile = memory.get(), *values = tile + n_padded * stride;
    float* scores = values + n_padded * kGroupAnchors;
    for (size_t i = 0; i < count; ++i)
      std::copy_n(points + (first + i) * width, width, tile + i * stride);
    for (size_t group = 0; group < n_anchors; group += kGroupAnchors) {
      const size_t size = std::min(kGroupAnchors, n_anchors - group);
      for (size_t at = 0; at < size; at += kPanelBits) {
        const float* panel = anchors.panel((group + at) / kPanelBits);
        const bool is_last = group + at + kPanelBits >= n_anchors;
        const Ahead next{reinterpret_cast<const char*>(panel + width * kPanelBits),
                         is_last ? 0 : width * kPanelBits * sizeof(float)};
        projection_kernels().multiply(tile, count, width, panel, scores, next);
        exponential_kernels().gaussian(curve, {scores, kPanelBits}, squares + first, count,
                                       std::min(kPanelBits, size - at),
                                       {values + at, tile_stride(size)});
      }
      for (size_t output = 0; output < n_outputs; output += kPanelBits) {
        const float* panel = coefficients.panel(output / kPanelBits) + group * kPanelBits;
        projection_kernels().multiply(values, count, size, panel, scores,
                                      {reinterpret_cast<const char*>(values), 0});
        const size_t n_columns = std::min(kPanelBits, n_outputs - output);
        for (size_t i = 0; i < count; ++i) {
          double* sum = sums + (first + i) * n_outputs + output;
          for (size_t j = 0; j < n_columns; ++j) sum[j] += scores[i * kPanelBits + j];
        }
      }
    }
  };
  const double nanoseconds = 0.01 * double(n_rows * n_anchors * (width + n_outputs + 32));
  workers.run(ceil_div(n_rows, kTileRows), workers.threads_for(nanoseconds), add_tile);
}

}  // namespace hashldl
