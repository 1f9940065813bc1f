#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "search/block_scanner.hpp"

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

template <class Key>
bool operator==(const Ranked<Key>& a, const Ranked<Key>& b) {
  return a.distance == b.distance && a.row == b.row;
}

template <class Key>
std::vector<std::vector<Ranked<Key>>> found_by(const Scanner<Key>& scanner, size_t k,
                                               size_t n_threads) {
  Workers workers(n_threads);
  return collect(scanner, {k}, SIZE_MAX, workers);
}

inline auto search(const BlockStore& store, const uint64_t* mask, const Probes& probes, size_t k,
                   size_t n_threads) {
  return found_by(block_scanner(store, mask, probes), k, n_threads);
}

template <class T>
std::shared_ptr<const T[]> unowned(const void* values) {
  return {std::shared_ptr<void>(), static_cast<const T*>(values)};
}

inline std::vector<Hit> nearest(std::vector<Hit> hits, size_t k) {
  std::stable_sort(hits.begin(), hits.end(), [](Hit a, Hit b) { return a.distance < b.distance; });
  hits.resize(std::min(k, hits.size()));
  return hits;
}

}  // namespace hashldl
