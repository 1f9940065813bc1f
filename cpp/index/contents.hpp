// An index at one moment: the one owner of its ids, codes, vectors and cells. A change makes new
// Contents that share the old ones' memory, so searches need no lock and a failed change leaves no
// trace.
#pragma once

#include "index/block_store.hpp"
#include "index/cells.hpp"
#include "index/row_ids.hpp"
#include "index/vector_store.hpp"

namespace hashldl {

// Rows to add, with an entry for each thing that the index keeps.
struct NewRows {
  RowIds::Ids ids;  // They must have passed RowIds' checks.
  bool automatic_ids = true;
  const uint64_t* codes = nullptr;
  VectorStore::Segment vectors = {};
  bool copies_vectors = true;
};

// A row's number is its place in the order of insertion, which breaks ties.
struct Contents {
  RowIds ids;
  std::optional<BlockStore> codes = {};
  std::optional<VectorStore> vectors = {};
  std::shared_ptr<const Cells> cells = {};  // They may lack the newest rows.

  Contents added(const NewRows& rows, Workers& workers) const;
  // Removed rows are only masked out, until they are compacted away. Throws MissingId.
  Contents without(RowIds::Ids removed) const;
  Contents compacted(Workers& workers) const;
};

}  // namespace hashldl
