#include "index/vector_store.hpp"

#include <algorithm>
#include <bit>

namespace hashldl {
namespace {

// A new segment has room for this fraction of the store, which bounds their number and the waste.
constexpr size_t kGrowthDivisor = 16;

}  // namespace

VectorStore::VectorStore(const Rows& rows, size_t n_features)
    : n_features_(n_features), n_rows_(rows.n_rows) {
  const std::shared_ptr<const char[]> unowned(std::shared_ptr<void>(),
                                              static_cast<const char*>(rows.features));
  const Element element = rows.is_double ? Element::kFloat64 : Element::kFloat32;
  segments_.push_back({unowned, element, rows.n_rows, rows.column_step});
}

const VectorStore::Segment& VectorStore::segment_of(size_t row) const {
  return std::partition_point(segments_.begin(), segments_.end(),
                              [&](const Segment& s) { return s.first_row <= row; })[-1];
}

void VectorStore::read(size_t row, double* out) const {
  VectorWindow window(*this, nullptr);
  window.show(row, row + 1);
  measure_kernels().widen(window.vector(0), window.element(), n_features_, out);
}

VectorStore VectorStore::appended(Segment rows, bool copy) const {
  VectorStore grown = *this;
  if (rows.n_rows == 0) return grown;
  grown.n_rows_ += rows.n_rows;
  if (!copy) {
    rows.first_row = n_rows_;
    grown.segments_.push_back(std::move(rows));
    grown.spare_rows_ = 0;
    return grown;
  }
  const size_t bytes = row_bytes(rows.element);
  if (spare_rows_ < rows.n_rows || segments_.back().element != rows.element) {
    grown.spare_rows_ = std::max(rows.n_rows, n_rows_ / kGrowthDivisor);
    grown.segments_.push_back(
        {allocate<char>(grown.spare_rows_ * bytes), rows.element, 0, 0, n_rows_});
  }
  Segment& last = grown.segments_.back();
  std::copy_n(rows.values.get(), rows.n_rows * bytes, const_cast<char*>(vector(last, n_rows_)));
  last.n_rows += rows.n_rows;
  grown.spare_rows_ -= rows.n_rows;
  return grown;
}

VectorStore VectorStore::filtered(const uint64_t* mask, Workers& workers) const {
  VectorStore rest(n_features_);
  for (const Segment& segment : segments_) {
    const size_t end = segment.first_row + segment.n_rows, bytes = row_bytes(segment.element);
    size_t count = 0;
    for (size_t row = segment.first_row; row < end; ++row) count += is_marked(mask, row);
    const auto values = allocate<char>(count * bytes);
    char* next = values.get();
    for (size_t row = segment.first_row; row < end; ++row) {
      if (row % kBlockRows == 0) workers.check_cancelled();
      if (is_marked(mask, row)) next = std::copy_n(vector(segment, row), bytes, next);
    }
    rest = rest.appended({values, segment.element, count}, false);
  }
  return rest;
}

size_t VectorWindow::show(size_t begin, size_t end) {
  const VectorStore::Segment& segment = store_.segment_of(begin);
  end = std::min(end, segment.first_row + segment.n_rows);
  begin_ = begin, size_ = 0;
  element_ = segment.element, row_bytes_ = store_.row_bytes(element_);
  first_ = store_.vector(segment, begin);
  if (segment.column_step) {
    const Rows rows{segment.values.get(), element_ == Element::kFloat64, nullptr, segment.n_rows,
                    segment.column_step};
    if (!transposer_) transposer_.emplace(rows, store_.n_features());
    end = std::min(end, begin + kRows);
    first_ = static_cast<const char*>(transposer_->at(begin, end - begin).features);
  }
  size_t row = begin;
  while (row < end && size_ < kRows) {
    const uint64_t marks = mask_ ? mask_[row / 64] >> row % 64 : 1;
    if (marks & 1)
      rows_[size_++] = uint32_t(row++);
    else
      row += marks ? std::countr_zero(marks) : 64 - row % 64;
  }
  return std::min(row, end);
}

}  // namespace hashldl
