// A hash table from keys to the rows that hold them. The keys stay in the caller's array, so a
// slot costs four bytes. It finds rows by id, and equal codes among training rows.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "core/buffer.hpp"

namespace hashldl {

class RowTable {
 public:
  static constexpr uint32_t kMissing = UINT32_MAX;

  RowTable(size_t capacity, size_t key_words)
      : key_words_(key_words), slots_(std::bit_ceil(capacity + capacity / 2 + 2), kMissing) {}

  size_t capacity() const { return slots_.size() / 3 * 2; }

  // The slot that holds the row whose key equals `key`, or the kMissing slot where it belongs.
  uint32_t& slot(const uint64_t* keys, const uint64_t* key) {
    for (size_t at = home(key);; at = (at + 1) & (slots_.size() - 1)) {
      uint32_t& row = slots_[at];
      if (row == kMissing) return row;
      const uint64_t* other = keys + row * key_words_;
      size_t n_equal = 0;
      while (n_equal < key_words_ && key[n_equal] == other[n_equal]) ++n_equal;
      if (n_equal == key_words_) return row;
    }
  }

  void prefetch(const uint64_t* key) const { prefetch_bytes(&slots_[home(key)], 1); }

 private:
  size_t home(const uint64_t* key) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    uint64_t hash = 0;
    for (size_t w = 0; w < key_words_; ++w) {
      hash = (hash ^ key[w]) * kGoldenRatio;
      hash = (hash ^ (hash >> 32)) * kGoldenRatio;
    }
    return hash >> (std::countl_zero(uint64_t{slots_.size()}) + 1);
  }

  size_t key_words_;
  std::vector<uint32_t> slots_;
};

}  // namespace hashldl
