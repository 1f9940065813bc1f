// Rules out rows that cannot be within their queries' limits, from rounded copies of both.
#pragma once

#include <bit>
#include <span>
#include <vector>

#include "core/codes.hpp"
#include "index/vector_store.hpp"
#include "kernels/vectors/measures.hpp"
#include "kernels/vectors/screening.hpp"

namespace hashldl {

// Coordinates in which the rows are typically of length 1, so that rounding them loses little.
struct Frame {
  Frame(const VectorStore& base, VectorMetric metric);

  VectorMetric metric;
  std::vector<double> origin;
  double unit = 1;
};

// The greatest value of a Measure that is shown as at most `radius`.
double measure_within(double radius, VectorMetric metric);

class Screen {
 public:
  Screen(const Frame& frame, const double* queries, size_t n_queries);

  // `limit` is in the terms of a Measure.
  void set_limit(size_t query, double limit);

  // Calls visit(query, row) for at least those of a window's rows that are within the query's
  // limit. It may lower limits as it goes.
  template <class Visit>
  void for_each_candidate(const VectorWindow& rows, const Visit& visit) {
    const RoundedRows rounded = round_rows(rows);
    for (size_t first = 0; first < n_queries_; first += kPanelQueries) {
      alignas(kCacheLine) float bounds[kPaddedRows][kPanelQueries];
      uint32_t passed[kPaddedRows];
      const QueryPanel panel{&panels_[first * width_], &units_[first], &limits_[first], margin_};
      kernels_.screen(rounded, panel, *bounds, passed);
      const uint32_t present = uint32_t(low_bits(n_queries_ - first));
      for (size_t row = 0; row < rows.size(); ++row) {
        for (uint32_t mask = passed[row] & present; mask; mask &= mask - 1) {
          const size_t lane = std::countr_zero(mask);
          if (!(bounds[row][lane] > limits_[first + lane])) visit(first + lane, row);
        }
      }
    }
  }

 private:
  static constexpr size_t kPaddedRows = VectorWindow::kRows + kScreenedRowPadding;

  // Returns the vector's length in that unit.
  double round(const void* vector, Element element, double unit, int16_t* out) const;
  RoundedRows round_rows(const VectorWindow& rows);

  const ScreeningKernels& kernels_ = screening_kernels();
  const Frame frame_;
  size_t n_queries_, width_;
  int32_t margin_;
  double per_distance_;
  std::shared_ptr<int16_t[]> panels_, rounded_;
  std::vector<float> units_, limits_;
  std::vector<double> own_terms_;
  float factors_[kPaddedRows] = {}, biases_[kPaddedRows] = {};
};

}  // namespace hashldl
