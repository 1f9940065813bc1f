// Users' ids for the rows of an index, and which rows have been removed.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <stdexcept>

#include "core/layout.hpp"
#include "core/row_table.hpp"
#include "index/texts.hpp"

namespace hashldl {

struct MissingId : std::out_of_range {
  explicit MissingId(int64_t id);
  explicit MissingId(std::string_view id);
};

// The rows that a search may return.
struct Candidates {
  std::shared_ptr<const uint64_t[]> mask;
  size_t count;
};

// Like a BlockStore, this never changes, so searches need no lock. Successive ones share the spare
// room after the ids and the table that finds them: call the methods that take ids one at a time,
// on the latest.
//
// Where rows have text ids, the integer id of each is its number, which `find` gives for a text.
class RowIds {
 public:
  using Ids = std::span<const int64_t>;

  // Without `ids`, each row's id is its number.
  RowIds(size_t n_rows, std::shared_ptr<const int64_t[]> ids, uint64_t next_id, Poll poll);
  RowIds(const Texts& texts, Poll poll);

  size_t n_rows() const { return n_rows_; }
  size_t n_present() const { return n_present_; }
  uint64_t next_id() const { return next_id_; }
  const int64_t* ids() const { return ids_.get(); }
  const std::optional<Texts>& texts() const { return texts_; }
  int64_t id_of(size_t row) const { return ids_ ? ids_[row] : int64_t(row); }
  // A mask, which is null while no row has been removed.
  const uint64_t* present() const { return present_.get(); }
  Candidates candidates() const { return {present_, n_present_}; }

  bool contains(int64_t id) const { return row_of(id) != RowTable::kMissing; }
  // Throws MissingId.
  void find(Ids ids, uint32_t* rows) const;
  // Gives -1 for a text that is not present.
  void find(const Texts& texts, int64_t* ids) const;
  // Those of the ids that are present.
  Candidates candidates(Ids ids) const;
  // `flags` has one for each row that is present.
  Candidates candidates(const bool* flags) const;
  void list_present(int64_t* rows) const;

  // These throw std::invalid_argument unless the rows can be added.
  void check_automatic(size_t count) const;
  void check_new(Ids ids) const;
  void check_new(const Texts& texts) const;
  // The ids must have passed those checks.
  RowIds added(Ids ids, bool automatic) const;
  // Gives the newest rows, which were added with automatic ids, their texts.
  RowIds named(const Texts& newest) const;
  // Throws MissingId.
  RowIds without(Ids ids) const;
  RowIds compacted() const;

 private:
  struct Lookup {
    RowTable table{0, 1};
    size_t n_indexed = 0;
    TextTable of_texts;
  };

  uint32_t row_of(int64_t id) const;
  uint32_t look_up(int64_t id) const;
  std::shared_ptr<uint64_t[]> mask_for(size_t n_rows) const;

  size_t n_rows_, n_present_;
  uint64_t next_id_;
  Poll poll_;
  std::shared_ptr<const int64_t[]> ids_;
  size_t capacity_ = 0;  // Of `ids_`, where they are ours to extend.
  std::optional<Texts> texts_;
  std::shared_ptr<const uint64_t[]> present_;
  std::shared_ptr<Lookup> lookup_;
};

}  // namespace hashldl
