// Vectors in a few segments, each of one type. Like a BlockStore, a store never changes, and adding
// makes a new one. Successive ones share the spare room after the rows, so add only to the latest.
#pragma once

#include <optional>
#include <vector>

#include "core/layout.hpp"
#include "core/parallel.hpp"
#include "core/row_window.hpp"
#include "kernels/vectors/measures.hpp"

namespace hashldl {

class VectorStore {
 public:
  struct Segment {
    std::shared_ptr<const char[]> values;
    Element element;
    size_t n_rows;
    size_t column_step = 0;  // As in Rows. Only a store that is searched once may have it.
    size_t first_row = 0;
  };

  explicit VectorStore(size_t n_features) : n_features_(n_features) {}
  // A view of rows that must outlive it.
  VectorStore(const Rows& rows, size_t n_features);

  size_t n_features() const { return n_features_; }
  size_t n_rows() const { return n_rows_; }
  const std::vector<Segment>& segments() const { return segments_; }
  size_t row_bytes(Element element) const { return n_features_ << static_cast<int>(element); }

  const Segment& segment_of(size_t row) const;
  const char* vector(const Segment& segment, size_t row) const {
    return segment.values.get() + (row - segment.first_row) * row_bytes(segment.element);
  }
  void read(size_t row, double* out) const;

  // With `copy`, small additions gather in one segment. Without, the rows must never change.
  VectorStore appended(Segment rows, bool copy) const;
  VectorStore filtered(const uint64_t* mask, Workers& workers) const;

 private:
  size_t n_features_;
  size_t n_rows_ = 0;
  size_t spare_rows_ = 0;  // After the last segment.
  std::vector<Segment> segments_;
};

// Shows a few marked rows at a time, all of one type and in C order.
class VectorWindow {
 public:
  static constexpr size_t kRows = RowWindow::kRows;

  VectorWindow(const VectorStore& store, const uint64_t* mask) : store_(store), mask_(mask) {}

  // Shows the first rows from `begin` to `end`, and returns where the next begin.
  size_t show(size_t begin, size_t end);

  size_t size() const { return size_; }
  Element element() const { return element_; }
  uint32_t row(size_t i) const { return rows_[i]; }
  const void* vector(size_t i) const { return first_ + (rows_[i] - begin_) * row_bytes_; }

 private:
  const VectorStore& store_;
  const uint64_t* mask_;
  std::optional<RowWindow> transposer_;
  const char* first_ = nullptr;
  Element element_ = {};
  size_t begin_ = 0, size_ = 0, row_bytes_ = 0;
  uint32_t rows_[kRows];
};

}  // namespace hashldl
