#include "index/centres.hpp"

#include <cmath>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

size_t padded(size_t count, size_t multiple) { return ceil_div(count, multiple) * multiple; }
size_t with_spare(size_t n_vectors) { return n_vectors == 1 ? 1 : n_vectors + kQueryPadding; }

}  // namespace

Columns::Columns(size_t n_columns, size_t n_features)
    : n_columns_(padded(n_columns, kPanelColumns)),
      n_features_(n_features),
      values_(zeroed<float>(n_columns_ * n_features)) {}

void Columns::put(size_t column, const float* values, float factor) {
  const size_t place = column % kPanelColumns;
  float* out = &values_[(column - place) * n_features_ + place];
  for (size_t j = 0; j < n_features_; ++j) out[j * kPanelColumns] = factor * values[j];
}

Centres::Centres(std::vector<double> mean, double scale, std::span<const float> centres,
                 std::span<const float> stretches)
    : mean(std::move(mean)),
      scale(scale),
      n_features(this->mean.size()),
      width(padded(n_features, kWidthPadding)),
      count(centres.size() / n_features),
      n_near(stretches.size()),
      stride(padded(n_near + padded(count - n_near, kPanelColumns), kBytePanelColumns)),
      rows_(zeroed<float>((count + kQueryPadding) * width)),
      bytes_(zeroed<uint8_t>(padded(n_near, kBytePanelColumns) * width)),
      stretches_(stretches.begin(), stretches.end()),
      steps_(padded(n_near, kBytePanelColumns)),
      squares_(steps_.size()),
      remote_(count - n_near, n_features) {
  for (size_t cell = 0; cell < count; ++cell) {
    float* row = &rows_[cell * width];
    std::copy_n(&centres[cell * n_features], n_features, row);
    if (is_remote(cell)) {
      remote_.put(cell - n_near, row);
      continue;
    }
    float largest = 1e-30f;
    for (size_t j = 0; j < width; ++j) largest = std::max(largest, std::abs(row[j]));
    const float step = largest / kMostCentreSteps;
    const size_t place = cell % kBytePanelColumns;
    uint8_t* column = &bytes_[(cell - place) * width + 4 * place];
    int64_t square = 0;
    for (size_t j = 0; j < width; ++j) {
      const int byte = int(row[j] / step + (kByteZero + 0.5f)), steps = byte - kByteZero;
      column[j / 4 * 4 * kBytePanelColumns + j % 4] = uint8_t(byte);
      row[j] = float(steps) * step;  // The rounded centre is the centre.
      square += steps * steps;
    }
    steps_[cell] = step * stretches[cell];
    squares_[cell] = float(square) * steps_[cell] * steps_[cell];
  }
}

CentreComparer::CentreComparer(const Centres& centres, size_t n_vectors)
    : centres_(centres),
      vectors_(zeroed<float>(with_spare(n_vectors) * centres.width)),
      results_(allocate<float>(with_spare(n_vectors) * centres.stride)),
      rounded_(with_spare(n_vectors) * centres.width) {}

void CentreComparer::compare(size_t count, bool by_product) {
  const RankingKernels& kernels = ranking_kernels();
  const Centres& c = centres_;
  Comparison job{vectors_.get(), count, c.width, results_.get(), c.stride};
  kernels.compare_rounded(job, {c.bytes_.get(), c.n_near, c.steps_.data(), c.squares_.data()},
                          by_product, rounded_.data());
  job.out += c.n_near;
  (by_product ? kernels.products : kernels.squared_distances)(job, c.remote_.panels());
  for (size_t i = 0; i < count; ++i)
    std::fill(results(i) + c.count, results(i) + c.stride, INFINITY);
}

}  // namespace hashldl
