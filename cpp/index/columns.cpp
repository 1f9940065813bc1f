#include "index/columns.hpp"

#include "core/buffer.hpp"

namespace hashldl {

Columns::Columns(size_t n_columns, size_t n_features)
    : n_columns_(round_up(n_columns, kPanelColumns)),
      n_features_(n_features),
      values_(zeroed<float>(n_columns_ * n_features)) {}

void Columns::put(size_t column, const float* values, float factor) {
  const size_t place = column % kPanelColumns;
  float* out = &values_[(column - place) * n_features_ + place];
  for (size_t j = 0; j < n_features_; ++j) out[j * kPanelColumns] = factor * values[j];
}

ByteColumns::ByteColumns(size_t n_columns, size_t width, float blank)
    : width_(width),
      steps_(round_up(n_columns, kBytePanelColumns)),
      squares_(steps_.size(), blank),
      zeros_(squares_),
      bytes_(zeroed<uint8_t>(steps_.size() * width)) {}

float ByteColumns::put(size_t column, float* values, float factor) {
  const size_t place = column % kBytePanelColumns;
  uint8_t* bytes = &bytes_[(column - place) * width_ + 4 * place];
  const auto [step, square] = ranking_kernels().round_column(values, width_, bytes);
  steps_[column] = step * factor, zeros_[column] = 0;
  return squares_[column] = square * steps_[column] * steps_[column];
}

BytePanels ByteColumns::panels(size_t first, size_t count, bool by_product, size_t next) const {
  const float* offsets = (by_product ? zeros_ : squares_).data();
  return {bytes_.get() + first * width_, count,           width_,
          steps_.data() + first,         offsets + first, bytes_.get() + next * width_};
}

}  // namespace hashldl
