// Shows a few rows at a time in C order, so that no pass copies all of a Fortran-ordered input.
#pragma once

#include "core/buffer.hpp"
#include "kernels/vectors/rows.hpp"

namespace hashldl {

class RowWindow {
 public:
  static constexpr size_t kRows = 64;

  RowWindow(const Rows& rows, size_t n_features) : rows_(rows), n_features_(n_features) {
    if (rows.column_step) copy_ = allocate<char>(std::min(kRows, rows.n_rows) * row_bytes());
  }

  size_t row_bytes() const { return n_features_ * (rows_.is_double ? 8 : 4); }

  // The features of up to kRows rows, valid until the next call.
  Rows at(size_t first, size_t count) {
    const char* features = copy_.get();
    if (copy_) {
      row_kernels().to_c_order(rows_, first, count, n_features_, copy_.get());
    } else {
      features = static_cast<const char*>(rows_.features) + first * row_bytes();
    }
    return {features, rows_.is_double, nullptr, count};
  }

  // Calls visit(first, features) over the rows from `begin` to `end`.
  template <class Visit>
  void for_each(size_t begin, size_t end, const Visit& visit) {
    for (; begin < end; begin += kRows) visit(begin, at(begin, std::min(kRows, end - begin)));
  }

 private:
  Rows rows_;
  size_t n_features_;
  std::shared_ptr<char[]> copy_;
};

}  // namespace hashldl
