#include "search/jaccard.hpp"

#include <cmath>
#include <utility>

#include "core/codes.hpp"

namespace hashldl {
namespace {

double distance_of(Fraction fraction) {
  const double differing = fraction.numerator, either = fraction.denominator;
  const double similarity = (either - differing) / either;
  const double distance = std::min(differing / either, 1 - similarity);
  return 1 - distance < similarity ? std::nextafter(distance, 0) : distance;
}

// A fraction is so near the middle of its key's range that it is one of that number's convergents.
Fraction fraction_of(uint32_t key) {
  if (key == kDisjointKey) return {1, 1};
  if (key % kMaxBits == 0) return {uint32_t(key / kMaxBits), kMaxBits};
  uint64_t above = uint64_t{1} << 33, below = 2 * uint64_t{key} + 1;
  uint64_t p = 0, q = 1, last_p = 1, last_q = 0;
  while (below) {
    const uint64_t term = above / below;
    if (term * q + last_q > kMaxBits) break;
    last_p = std::exchange(p, term * p + last_p);
    last_q = std::exchange(q, term * q + last_q);
    above = std::exchange(below, above - term * below);
  }
  return {uint32_t(p), uint32_t(q)};
}

}  // namespace

double jaccard_distance(uint32_t key) { return distance_of(fraction_of(key)); }

uint32_t jaccard_limit(double radius, size_t n_bits) {
  const auto [differing, either] = greatest_fraction(n_bits, [&](Fraction fraction) {
    const double excess = fraction.numerator - radius * fraction.denominator;
    return std::abs(excess) < 1e-6 ? distance_of(fraction) <= radius : excess < 0;
  });
  return jaccard_key(differing, either);
}

}  // namespace hashldl
