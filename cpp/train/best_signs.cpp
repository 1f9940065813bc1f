#include "train/best_signs.hpp"

#include <algorithm>
#include <utility>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

// Fewer rows are annealed sooner one at a time.
constexpr size_t kRowsForPanel = 5;

}  // namespace

SignSearch::SignSearch(const float* couplings, size_t n_bits)
    : n_bits_(n_bits),
      stride_(ceil_div(n_bits, kSignPadding) * kSignPadding),
      between_(zeroed<float>(stride_ * stride_)),
      own_(zeroed<float>(stride_)) {
  for (size_t j = 0; j < n_bits; ++j) {
    std::copy_n(couplings + j * n_bits, n_bits, &between_[j * stride_]);
    own_[j] = std::exchange(between_[j * stride_ + j], 0.0f);
  }
}

void SignSearch::solve(const float* targets, size_t count, Effort effort, float* values) const {
  const Couplings g{n_bits_, stride_, between_.get(), own_.get()};
  const AnnealingKernels& kernels = annealing_kernels();
  const auto memory = zeroed<float>(2 * count * stride_);
  float *signs = memory.get(), *fields = signs + count * stride_;
  if (count < kRowsForPanel) {
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(targets + i * n_bits_, n_bits_, fields + i * stride_);
      kernels.anneal_row(g, effort.n_sweeps, signs + i * stride_, fields + i * stride_);
    }
  } else {
    const auto panel = zeroed<float>(2 * stride_ * kPanelBits);
    float *panel_signs = panel.get(), *panel_fields = panel_signs + stride_ * kPanelBits;
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < n_bits_; ++j)
        panel_fields[j * kPanelBits + i] = targets[i * n_bits_ + j];
    }
    kernels.anneal_panel(g, effort.n_sweeps, panel_signs, panel_fields);
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < n_bits_; ++j) {
        signs[i * stride_ + j] = panel_signs[j * kPanelBits + i];
        fields[i * stride_ + j] = panel_fields[j * kPanelBits + i];
      }
    }
  }
  for (size_t i = 0; i < count; i += kWalks) {
    kernels.search(g, std::min(kWalks, count - i), effort.n_steps, signs + i * stride_,
                   fields + i * stride_);
  }
  for (size_t i = 0; i < count; ++i)
    std::copy_n(fields + i * stride_, n_bits_, values + i * n_bits_);
}

void SignSearch::best_signs(const float* targets, size_t n_rows, Effort effort, Workers& workers,
                            float* values) const {
  workers.run(ceil_div(n_rows, kPanelBits), workers.threads_for(30.0 * double(n_rows * n_bits_)),
              [&](size_t task, size_t) {
                const size_t first = task * kPanelBits;
                solve(targets + first * n_bits_, std::min(kPanelBits, n_rows - first), effort,
                      values + first * n_bits_);
              });
}

}  // namespace hashldl
