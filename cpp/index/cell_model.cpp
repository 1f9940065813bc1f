#include "index/cell_model.hpp"

#include <cmath>
#include <numeric>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

void put_column(const float* values, float factor, size_t column, size_t n_features,
                float* panels) {
  float* out =
      panels + column / kPanelColumns * kPanelColumns * n_features + column % kPanelColumns;
  for (size_t j = 0; j < n_features; ++j) out[j * kPanelColumns] = factor * values[j];
}

double length_of(const double* vector, size_t n) {
  return std::sqrt(std::transform_reduce(vector, vector + n, vector, 0.0));
}

}  // namespace

CellModel::CellModel(std::vector<double> mean, double scale, std::span<const float> centres,
                     std::span<const float> components, const bool* is_remote, bool by_product)
    : mean(std::move(mean)),
      scale(scale),
      by_product(by_product),
      n_features(this->mean.size()),
      n_cells(centres.size() / n_features),
      n_bits(components.size() / n_features),
      n_pairs(ceil_div(n_bits, kPairBits)),
      n_weights(count_weights(n_pairs)),
      n_padded_cells(ceil_div(n_cells, kPanelColumns) * kPanelColumns),
      centres_(zeroed<float>(n_padded_cells * n_features)),
      components_(zeroed<float>(n_weights * n_features)),
      slots_(n_cells) {
  std::vector<float> remote(n_features);
  for (size_t cell = 0; cell < n_cells; ++cell) {
    put_column(&centres[cell * n_features], by_product ? -1 : 1, cell, n_features, centres_.get());
    if (!is_remote[cell]) continue;
    slots_[cell] = uint32_t(remote.size() / n_features);
    std::copy_n(&centres[cell * n_features], n_features, std::back_inserter(remote));
  }
  for (size_t bit = 0; bit < n_bits; ++bit) {
    put_column(&components[bit * n_features], by_product ? 1 : 2, place_of_weight(bit), n_features,
               components_.get());
  }
  const size_t n_slots = remote.size() / n_features;
  remote.resize((n_slots + kQueryPadding) * n_features);
  centre_weights_ = allocate<float>((n_slots + kQueryPadding) * n_weights);
  weigh(remote.data(), n_slots, centre_weights_.get());
}

double CellModel::to_frame(const double* query, float* out) const {
  if (by_product) {
    const double per_length = 1 / std::max(length_of(query, n_features), 1e-300);
    for (size_t j = 0; j < n_features; ++j) out[j] = float(query[j] * per_length);
    return 1;
  }
  constexpr float kLargest = kLargestInFrame;
  for (size_t j = 0; j < n_features; ++j) {
    out[j] = std::clamp(float((query[j] - mean[j]) * scale), -kLargest, kLargest);
  }
  return std::sqrt(std::transform_reduce(out, out + n_features, out, 0.0f));
}

CellModel::Conversion CellModel::from_frame(const double* query) const {
  if (!by_product) return {0, 1 / scale / scale};
  return {-std::transform_reduce(mean.begin(), mean.end(), query, 0.0),
          length_of(query, n_features) / scale};
}

void CellModel::weigh(const float* queries, size_t count, float* weights) const {
  cell_kernels().products(queries, count, n_features, components_.get(), n_weights, weights);
}

void CellModel::compare(const float* queries, size_t count, float* out) const {
  const auto kernel = by_product ? cell_kernels().products : cell_kernels().squared_distances;
  kernel(queries, count, n_features, centres_.get(), n_padded_cells, out);
}

}  // namespace hashldl
