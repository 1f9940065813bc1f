// What every kind of search needs: an index's contents, and a checked filter.
#pragma once

#include <algorithm>
#include <bit>

#include "bindings/common.hpp"
#include "index/row_ids.hpp"
#include "search/scan.hpp"

namespace hashldl {

using Codes = Array<uint64_t>;
using Mask = std::optional<Array<uint64_t>>;

// An index at one moment. A change makes new Contents.
struct Contents {
  BlockStore store;
  RowIds ids;
  py::object vectors = py::none();  // What a VectorIndex keeps beside its codes.
};

// The rows that a search may return.
struct Candidates {
  const uint64_t* mask;
  size_t count;
};

inline Candidates candidates_of(const Contents& contents, const Mask& mask) {
  if (!mask) return {contents.ids.present(), contents.ids.n_present()};
  require_shape(*mask, {contents.ids.mask_words()}, "mask");
  const std::span words(mask->data(), mask->size());
  const size_t n_rows = contents.store.n_rows();
  for (size_t w = n_rows / 64; w < words.size(); ++w) {
    require(!(words[w] & ~low_bits(n_rows - std::min(n_rows, 64 * w))),
            "the mask marks rows past the end");
  }
  size_t count = 0;
  for (uint64_t word : words) count += std::popcount(word);
  return {words.data(), count};
}

inline size_t count_codes(const BlockStore& store, const Codes& codes) {
  require_shape(codes, {kAnySize, words_for(store.n_bits())}, "codes");
  return codes.shape(0);
}

}  // namespace hashldl
