// Passes over rows for every method whose code is the sign of a linear function. A pass takes any
// chunk of rows and returns sums, which add up across chunks.
#pragma once

#include <memory>

#include "core/parallel.hpp"
#include "kernels/train/projection.hpp"

namespace hashldl {

// Weights on expanded rows, one column for each bit, laid out for the kernel.
class Weights {
 public:
  Weights(const float* row_major, size_t width, size_t n_bits);

  size_t width() const { return width_; }
  size_t n_bits() const { return n_bits_; }
  const float* panel(size_t index) const { return &panels_[index * width_ * kPanelBits]; }

 private:
  size_t width_, n_bits_;
  std::shared_ptr<float[]> panels_;
};

// Fills summary (3 x n_features) with each column's sum, minimum and maximum.
void summarise_columns(const Rows& rows, size_t n_features, Workers& workers, double* summary);

// Writes the expanded rows, rounded to float32 exactly as the passes see them.
template <class Scalar>
void expand_rows(const Rows& rows, const Expansion& expansion, Workers& workers, Scalar* expanded);

// Fills the zeroed `gram` (width x width) with ZᵀZ for the expanded rows Z, from float32 products.
void sum_gram(const Rows& rows, const Expansion& expansion, Workers& workers, double* gram);

// Write the rows' codes, or their scores (rows x n_bits). Both tell whether every score was finite.
bool encode(const Rows& rows, const Expansion& expansion, const Weights& weights, Workers& workers,
            uint64_t* codes);
bool project(const Rows& rows, const Expansion& expansion, const Weights& weights, Workers& workers,
             float* scores);

// Adds to sums[bit] (n_bits x width) the expanded rows whose code has that bit set.
void sum_set_rows(const Rows& rows, const Expansion& expansion, const uint64_t* codes,
                  size_t n_bits, Workers& workers, double* sums);

// Replaces `codes` by the signs under `weights`, and adds the resulting change in the sums of
// sum_set_rows() to `sums`. Only flipped bits cost anything. Returns their number.
size_t update_signs(const Rows& rows, const Expansion& expansion, const Weights& weights,
                    Workers& workers, uint64_t* codes, double* sums);

}  // namespace hashldl
