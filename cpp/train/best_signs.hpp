// The encoding pass of additive codes.
#pragma once

#include <memory>

#include "core/parallel.hpp"
#include "kernels/train/annealing.hpp"

namespace hashldl {

struct Effort {
  size_t n_sweeps;
  size_t n_steps;
};

class SignSearch {
 public:
  // `couplings` is G, n_bits x n_bits.
  SignSearch(const float* couplings, size_t n_bits);

  size_t n_bits() const { return n_bits_; }

  // For each row t of `targets` (n_rows x n_bits), writes values whose signs b make bᵀGb - 2 bᵀt
  // small. A row's result depends on no other row.
  void best_signs(const float* targets, size_t n_rows, Effort effort, Workers& workers,
                  float* values) const;

 private:
  void solve(const float* targets, size_t count, Effort effort, float* values) const;

  size_t n_bits_, stride_;
  std::shared_ptr<float[]> between_, own_;
};

}  // namespace hashldl
