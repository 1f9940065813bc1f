#include "kernels/vectors/rows.hpp"

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// The CPU's own prefetcher cannot follow hundreds of columns at once.
constexpr size_t kColumnsAhead = 16;

template <class Scalar>
void to_c_order_as(const Scalar* columns, size_t step, size_t count, size_t n_features,
                   void* copy) {
  Scalar* out = static_cast<Scalar*>(copy);
  constexpr size_t kSide = kRegisterBytes / sizeof(Scalar);
  using Square = Eigen::Matrix<Scalar, kSide, kSide>;
  using Stride = Eigen::OuterStride<>;
  for (size_t j = 0; j < n_features; j += kSide) {
    const size_t width = smaller(kSide, n_features - j);
    size_t i = 0;
    for (; width == kSide && i + kSide <= count; i += kSide) {
      const Scalar* corner = columns + j * step + i;
      HASHLDL_UNROLL
      for (size_t c = 0; c < kSide; ++c) {
        const size_t later = smaller(j + c + kColumnsAhead, n_features - 1);
        prefetch(columns + later * step + i);
      }
      Square square = Eigen::Map<const Square, 0, Stride>(corner, Stride(step));
      square.transposeInPlace();
      Eigen::Map<Square, 0, Stride>(out + i * n_features + j, Stride(n_features)) = square;
    }
    for (size_t c = j; c < j + width; ++c) {
      for (size_t row = i; row < count; ++row) out[row * n_features + c] = columns[c * step + row];
    }
  }
}

void to_c_order(const Rows& rows, size_t first, size_t count, size_t n_features, void* out) {
  with_features(rows, first, [&](auto columns) {
    to_c_order_as(columns, rows.column_step, count, n_features, out);
  });
}

// Takes the widest band of columns that registers hold, and then narrower ones.
template <size_t Band = 4 * kRegisterBytes / sizeof(double)>
void add_up(const double* const* rows, size_t count, size_t first, size_t width, double* sum) {
  using Values = Eigen::Array<double, Band, 1>;
  for (; first + Band <= width; first += Band) {
    Values total = Values::Map(sum + first);
    for (size_t i = 0; i < count; ++i) total += Values::Map(rows[i] + first);
    Values::Map(sum + first) = total;
  }
  if constexpr (Band > 1) add_up<Band / 2>(rows, count, first, width, sum);
}

void add_up_rows(const double* const* rows, size_t count, size_t width, double* sum) {
  add_up(rows, count, 0, width, sum);
}

}  // namespace

const RowKernels row_kernels{to_c_order, add_up_rows};

}  // namespace hashldl::HASHLDL_LEVEL
