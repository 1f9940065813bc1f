// Jaccard distances and radii as users see them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/codes/jaccard.hpp"

namespace hashldl {

struct Fraction {
  uint32_t numerator, denominator;
};

// The greatest distance between codes of this length that is `within`, as 0 must be. It descends
// the Stern-Brocot tree.
template <class Within>
Fraction greatest_fraction(size_t n_bits, const Within& within) {
  if (within(Fraction{1, 1})) return {1, 1};
  Fraction low{0, 1}, high{1, 1};
  while (low.denominator + high.denominator <= n_bits) {
    const Fraction middle{low.numerator + high.numerator, low.denominator + high.denominator};
    (within(middle) ? low : high) = middle;
  }
  return low;
}

// For a similarity s that is written as a float, such as 0.4, this d has d <= 1 - s and
// 1 - d >= s in float64. Nor is it above the distance as written, 0.6.
double jaccard_distance(uint32_t key);

// The greatest key whose distance is at most `radius`.
uint32_t jaccard_limit(double radius, size_t n_bits);

// The least key that codes with these numbers of set bits can have.
inline uint32_t least_jaccard_key(uint32_t a, uint32_t b) {
  return jaccard_key(std::max(a, b) - std::min(a, b), std::max(a, b));
}

}  // namespace hashldl
