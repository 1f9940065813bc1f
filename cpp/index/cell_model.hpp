// How an index's cells were learned: their centres, and the components that the bits stand for.
#pragma once

#include "index/centres.hpp"
#include "kernels/vectors/cell_scan.hpp"

namespace hashldl {

class CellModel {
 public:
  // `components` has a row for each bit. With `by_product` distances are negated inner products,
  // and otherwise they are Euclidean. Each row lies in `n_copies` cells, one or two.
  CellModel(std::shared_ptr<const Centres> centres, std::span<const float> components,
            bool by_product, size_t n_copies);

  const std::shared_ptr<const Centres> centres;
  const bool by_product;
  const size_t n_copies, n_features, n_cells, n_bits, n_pairs, n_weights;

  // Rounded as centres are. They lie `width` apart, and are followed by kQueryPadding of zeros.
  const float* component(size_t bit) const { return &components_[bit * centres->width]; }

  // The query's squared distance or negated product is offset + unit * (that in the frame).
  struct Conversion {
    double offset, unit;
  };
  // Writes the query in the frame. For products, it is negated and of length 1.
  Conversion to_frame(const double* query, float* out) const;

  // Gives n_weights for each query in the frame, and the step that it was rounded to for that.
  void weigh_roughly(const float* queries, size_t count, float* weights, float* steps) const;
  // The same without rounding. Unless there is just one query, this needs room for kQueryPadding
  // more, in and out.
  void weigh(const float* queries, size_t count, float* weights) const;

  // A query's tables would be too coarse for a remote cell. It gets its own, from the query's
  // exact weights less the centre's. Tables that cells share subtract no_weights().
  bool has_own_tables(size_t cell) const { return !by_product && centres->is_remote(cell); }
  const float* centre_weights(size_t cell) const {
    return &centre_weights_[(cell - centres->n_near + 1) * n_weights];
  }
  const float* no_weights() const { return centre_weights_.get(); }

 private:
  std::vector<float> components_;
  ByteColumns rough_columns_;
  Columns columns_;
  std::shared_ptr<float[]> centre_weights_;
};

}  // namespace hashldl
