// Reading the values of stored vectors.
#pragma once

#include "kernels/vectors/measures.hpp"
#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {

HASHLDL_INLINE double value_of(uint8_t value) { return int32_t{value}; }
HASHLDL_INLINE double value_of(float value) { return value; }
HASHLDL_INLINE double value_of(double value) { return value; }

// A finite float16: moved into place, its exponent is short by the difference of the two biases.
HASHLDL_INLINE double value_of(uint16_t half) {
  const uint32_t bits = uint32_t(half & 0x8000) << 16 | uint32_t(half & 0x7FFF) << 13;
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value * 0x1p112f;
}

// Returns visit(value), for a value of the type that holds such elements.
template <class Visit>
HASHLDL_INLINE auto with_element(Element element, const Visit& visit) {
  if (element == Element::kUint8) return visit(uint8_t{});
  if (element == Element::kFloat16) return visit(uint16_t{});
  if (element == Element::kFloat32) return visit(float{});
  return visit(double{});
}

}  // namespace hashldl::HASHLDL_LEVEL
