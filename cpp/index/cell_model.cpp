#include "index/cell_model.hpp"

#include <cmath>
#include <numeric>

#include "core/buffer.hpp"

namespace hashldl {

CellModel::CellModel(std::shared_ptr<const Centres> centres, std::span<const float> components,
                     bool by_product, size_t n_copies)
    : centres(centres),
      by_product(by_product),
      n_copies(n_copies),
      n_features(centres->n_features),
      n_cells(centres->count),
      n_bits(components.size() / n_features),
      n_pairs(ceil_div(n_bits, kPairBits)),
      n_weights(count_weights(n_pairs)),
      components_((n_bits + kQueryPadding) * centres->width),
      rough_columns_(n_weights, centres->width, 0),
      columns_(n_weights, n_features) {
  const float factor = by_product ? -1 : 2;
  for (size_t bit = 0; bit < n_bits; ++bit) {
    float* values = &components_[bit * centres->width];
    std::copy_n(&components[bit * n_features], n_features, values);
    rough_columns_.put(place_of_weight(bit), values, factor);
    columns_.put(place_of_weight(bit), values, factor);
  }
  const size_t n_own = by_product ? 0 : n_cells - centres->n_near;
  centre_weights_ = zeroed<float>((1 + n_own + kQueryPadding) * n_weights);
  if (n_own) weigh((*centres)[centres->n_near], n_own, &centre_weights_[n_weights]);
}

CellModel::Conversion CellModel::to_frame(const double* query, float* out) const {
  const double scale = centres->scale;
  if (!by_product) {
    centres->to_frame(query, 1, out);
    return {0, 1 / scale / scale};
  }
  const double length = std::sqrt(std::transform_reduce(query, query + n_features, query, 0.0));
  const double factor = -1 / std::max(length, 1e-300);
  for (size_t j = 0; j < n_features; ++j) out[j] = float(query[j] * factor);
  return {-std::transform_reduce(query, query + n_features, centres->mean.data(), 0.0),
          length / scale};
}

void CellModel::weigh_roughly(const float* queries, size_t count, float* weights,
                              float* steps) const {
  const RankingKernels& kernels = ranking_kernels();
  const size_t width = centres->width;
  constexpr size_t kAtOnce = 32;
  const auto bytes =
      std::make_unique_for_overwrite<int8_t[]>(std::min(count, kAtOnce) * rounded_size(width));
  for (size_t first = 0; first < count; first += kAtOnce) {
    const size_t n = std::min(kAtOnce, count - first);
    RoundedVector rounded[kAtOnce];
    Meeting meetings[kAtOnce];
    for (size_t i = 0; i < n; ++i) {
      rounded[i] = kernels.round_vector(queries + (first + i) * width, width, true,
                                        &bytes[i * rounded_size(width)]);
      meetings[i] = {&rounded[i], weights + (first + i) * n_weights};
      steps[first + i] = rounded[i].unit;
    }
    kernels.compare_rounded(meetings, n, rough_columns_.panels(0, n_weights, true, 0));
  }
}

void CellModel::weigh(const float* queries, size_t count, float* weights) const {
  ranking_kernels().products({queries, count, centres->width, weights, n_weights},
                             columns_.panels());
}

}  // namespace hashldl
