#include "kernels/codes/packing.hpp"

#include "core/codes.hpp"
#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

template <class Scalar>
HASHLDL_INLINE uint64_t pack_word(const Scalar* __restrict values, size_t count,
                                  unsigned& nonfinite) {
  alignas(64) float signs[64] = {};
  for (size_t i = 0; i < count; ++i) {
    signs[i] = values[i] > 0 ? 1.0f : 0.0f;
    nonfinite |= !(values[i] - values[i] == 0);
  }
  uint64_t word = 0;
  for (size_t i = 0; i < 64; i += kFloats) word |= uint64_t{positive_bits(signs + i)} << i;
  return word;
}

// A whole word's worth is quicker than a ragged end, so this runs on into any next row.
template <class Scalar>
bool pack_as(const Scalar* values, size_t n_rows, size_t n_bits, uint64_t* codes) {
  const size_t total = n_rows * n_bits;
  unsigned nonfinite = 0;
  for (size_t start = 0; start < total; start += n_bits) {
    for (size_t bit = 0; bit < n_bits; bit += 64) {
      const Scalar* some = values + start + bit;
      *codes++ = start + bit + 64 <= total ? pack_word(some, 64, nonfinite) & low_bits(n_bits - bit)
                                           : pack_word(some, n_bits - bit, nonfinite);
    }
  }
  return !nonfinite;
}

bool pack(const Rows& rows, size_t n_bits, uint64_t* codes) {
  return with_features(rows, 0,
                       [&](auto values) { return pack_as(values, rows.n_rows, n_bits, codes); });
}

void mirror(const uint8_t* __restrict bytes, size_t count, uint8_t flipped,
            uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i) {
    uint8_t byte = (bytes[i] >> 1 & 0x55) | (bytes[i] & 0x55) << 1;
    byte = (byte >> 2 & 0x33) | (byte & 0x33) << 2;
    out[i] = (byte >> 4 | byte << 4) ^ flipped;
  }
}

}  // namespace

const PackingKernels packing_kernels{pack, mirror};

}  // namespace hashldl::HASHLDL_LEVEL
