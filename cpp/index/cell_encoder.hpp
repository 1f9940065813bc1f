// Codes each row by its offset from its cell's centre. Offsets are coded at length 1 and scaled
// back for each row, so one set of components serves tight clusters and long tails alike.
#pragma once

#include "index/cells.hpp"
#include "train/best_signs.hpp"

namespace hashldl {

class CellEncoder {
 public:
  explicit CellEncoder(std::shared_ptr<const CellModel> model);

  const std::shared_ptr<const CellModel>& model() const { return model_; }

  // Adds those rows of the store that the cells lack. For cosine, they are read at length 1.
  Cells appended(const Cells& cells, const VectorStore& store, bool by_angle,
                 Workers& workers) const;

 private:
  // Writes some entries, whose rows lie in the frame at `vectors`, and spoils those.
  void encode(size_t first, size_t count, float* vectors, const uint32_t* cells,
              GrowingCells& growing) const;
  RowTerms terms_of(size_t cell, float square, const float* targets, const float* fields) const;
  // Gives each vector's product with each component, columns_.n_padded() apart.
  std::shared_ptr<float[]> products_of(const float* vectors, size_t count) const;
  SignSearch make_search() const;

  std::shared_ptr<const CellModel> model_;
  Columns columns_;
  std::shared_ptr<float[]> centre_products_;
  float total_square_;  // Of all the components.
  SignSearch search_;
};

}  // namespace hashldl
