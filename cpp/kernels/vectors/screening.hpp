// Kernels that bound inner products from 16-bit copies of the vectors. That is twice as fast as
// float32, and rules out all but a few rows as a query's neighbours.
#pragma once

#include <cstdint>

#include "kernels/vectors/measures.hpp"

namespace hashldl {

inline constexpr size_t kPanelQueries = 32;
inline constexpr size_t kScreenedRowPadding = 8;  // A kernel may run this far past the last row.
// Every vector is scaled to this length, so that neither its values nor its products overflow.
inline constexpr double kRoundedLength = 32700;

// Rounded vectors are padded to an even width, and read as pairs.
struct RoundedRows {
  const int16_t* values;
  size_t n_pairs;
  size_t count;
  const float* factors;
  const float* biases;
};

struct QueryPanel {
  const int16_t* values;  // n_pairs x kPanelQueries x 2
  const float* units;
  const float* limits;
  int32_t margin;
};

struct ScreeningKernels {
  // Rounds a vector less `origin`, as if its length were at least `shortest`. Returns its length.
  double (*round)(const void* vector, Element, size_t n_features, const double* origin,
                  double shortest, int16_t* out);
  // Writes bounds[row][query] = bias - factor * unit * (product + margin), and for each row a mask
  // of the queries whose limit its bound does not exceed.
  void (*screen)(const RoundedRows&, const QueryPanel&, float* bounds, uint32_t* passed);
};
HASHLDL_KERNEL_TABLE(ScreeningKernels, screening_kernels)

}  // namespace hashldl
