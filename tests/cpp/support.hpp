#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "search/scan.hpp"

namespace hashldl {

template <class Test>
void on_every_level(const Test& test) {
  for (const std::string& level : supported_simd_levels()) {
    CAPTURE(level);
    set_simd_level(level);
    test();
  }
}

// The padding bits are random too.
inline std::vector<uint64_t> random_codes(size_t count, size_t n_bits, uint64_t seed) {
  std::vector<uint64_t> codes(count * words_for(n_bits));
  std::generate(codes.begin(), codes.end(), std::mt19937_64(seed));
  return codes;
}

inline std::vector<float> normal_values(size_t count, uint32_t seed) {
  std::vector<float> values(count);
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  return values;
}

inline bool bit_of(const uint64_t* code, size_t j) { return code[j / 64] >> j % 64 & 1; }

inline bool operator==(const Hit& a, const Hit& b) {
  return a.distance == b.distance && a.row == b.row;
}

inline std::vector<std::vector<Hit>> search(const BlockStore& store, const uint64_t* mask,
                                            const Queries& queries, const SelectionRule& rule,
                                            size_t n_threads) {
  std::vector<std::vector<Hit>> found(queries.count);
  Workers workers(n_threads);
  scan(store, mask, queries, rule, workers,
       [&](size_t query, std::vector<Hit>&& hits) { found[query] = std::move(hits); });
  return found;
}

inline std::vector<Hit> nearest(std::vector<Hit> hits, size_t k) {
  std::stable_sort(hits.begin(), hits.end(), [](Hit a, Hit b) { return a.distance < b.distance; });
  hits.resize(std::min(k, hits.size()));
  return hits;
}

}  // namespace hashldl
