#include "index/cell_model.hpp"

#include <cmath>
#include <numeric>

#include "core/buffer.hpp"

namespace hashldl {

CellModel::CellModel(std::shared_ptr<const Centres> centres, std::span<const float> components,
                     bool by_product, size_t n_copies)
    : centres(centres),
      components(components.begin(), components.end()),
      by_product(by_product),
      n_copies(n_copies),
      n_features(centres->n_features),
      n_cells(centres->count),
      n_bits(components.size() / n_features),
      n_pairs(ceil_div(n_bits, kPairBits)),
      n_weights(count_weights(n_pairs)),
      columns_(n_weights, n_features) {
  for (size_t bit = 0; bit < n_bits; ++bit)
    columns_.put(place_of_weight(bit), &components[bit * n_features], by_product ? -1 : 2);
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

void CellModel::weigh(const float* queries, size_t count, float* weights) const {
  ranking_kernels().products({queries, count, centres->width, weights, n_weights},
                             columns_.panels());
}

}  // namespace hashldl
