// Views of NumPy arrays as what an index holds.
#pragma once

#include "bindings/common.hpp"
#include "index/contents.hpp"

namespace hashldl {

using Codes = Array<uint64_t>;
using Ids = Array<int64_t>;

// An index's contents, and the rows of it that a search may return.
struct Searchable {
  std::shared_ptr<const Contents> contents;
  Candidates rows;
};

inline const BlockStore& codes_of(const Contents& contents, Arrangement arrangement) {
  require(contents.codes && contents.codes->arrangement() == arrangement,
          "the index does not hold such codes");
  return *contents.codes;
}

inline size_t count_codes(const BlockStore& store, const Codes& codes) {
  require_shape(codes, {kAnySize, words_for(store.n_bits())}, "codes");
  return codes.shape(0);
}

}  // namespace hashldl
