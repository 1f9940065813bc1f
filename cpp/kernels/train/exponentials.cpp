#include "kernels/train/exponentials.hpp"

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// Smaller values would make subnormal products, which are many times slower.
constexpr float kLowestExponent = -40, kLeastForPowers = 0.01f;
constexpr double kLowestLogit = -30;

template <bool Multiscale>
HASHLDL_INLINE Floats gaussian_of(const Floats& distances, float per_width) {
  const Floats wide = bounded_exp((distances * -per_width).max(kLowestExponent).min(0.0f));
  if constexpr (!Multiscale) return wide;
  const Floats fourth = wide.max(kLeastForPowers).square().square();
  return wide + fourth * (0.3f + 0.1f * fourth.cube());
}

template <bool Multiscale>
void gaussian_as(float per_width, Strided<const float> in, const float* offsets, size_t n_rows,
                 size_t width, Strided<float> out) {
  for (size_t row = 0; row < n_rows; ++row, in.values += in.stride, out.values += out.stride) {
    const float offset = offsets ? offsets[row] : 0;
    size_t j = 0;
    for (; j + kFloats <= width; j += kFloats) {
      Floats::Map(out.values + j) =
          gaussian_of<Multiscale>(Floats::Map(in.values + j) + offset, per_width);
    }
    if (j == width) continue;
    Floats rest = Floats::Zero();
    std::memcpy(rest.data(), in.values + j, (width - j) * sizeof(float));
    rest = gaussian_of<Multiscale>(rest + offset, per_width);
    std::memcpy(out.values + j, rest.data(), (width - j) * sizeof(float));
  }
}

void gaussian(const Gaussian& curve, Strided<const float> in, const float* offsets, size_t n_rows,
              size_t width, Strided<float> out) {
  (curve.multiscale ? gaussian_as<true> : gaussian_as<false>)(curve.per_width, in, offsets, n_rows,
                                                              width, out);
}

// Every value goes through a whole register, so that none is rounded differently for its place.
void exponentiate(double* values, size_t count) {
  constexpr size_t kDoubles = kFloats / 2;
  using Doubles = Eigen::Array<double, kDoubles, 1>;
  for (size_t i = 0; i < count; i += kDoubles) {
    Doubles some = Doubles::Zero();
    if (i + kDoubles <= count) {
      some = Doubles::Map(values + i);
    } else {
      std::memcpy(some.data(), values + i, (count - i) * sizeof(double));
    }
    some = some.exp();
    if (i + kDoubles <= count) {
      Doubles::Map(values + i) = some;
    } else {
      std::memcpy(values + i, some.data(), (count - i) * sizeof(double));
    }
  }
}

void softmax(double* values, size_t n_rows, size_t width) {
  const size_t batch = 1 + 1024 / width;
  for (size_t first = 0; first < n_rows; first += batch, values += batch * width) {
    double* const end = values + smaller(batch, n_rows - first) * width;
    for (double* row = values; row < end; row += width) {
      const double highest = ConstSpan<double>(row, width).maxCoeff();
      for (size_t j = 0; j < width; ++j) {
        row[j] = row[j] - highest < kLowestLogit ? kLowestLogit : row[j] - highest;
      }
    }
    exponentiate(values, end - values);
    for (double* row = values; row < end; row += width) {
      double sum = 0;
      for (size_t j = 0; j < width; ++j) sum += row[j];
      for (size_t j = 0; j < width; ++j) row[j] /= sum;
    }
  }
}

}  // namespace

const ExponentialKernels exponential_kernels{gaussian, softmax};

}  // namespace hashldl::HASHLDL_LEVEL
