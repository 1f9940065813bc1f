// A whole word's worth is quicker than a ragged end, so each kernel runs on into the next row
// wherever there is one.
#include "kernels/codes/packing.hpp"

#include "core/codes.hpp"
#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr uint64_t kEachByte = 0x0101010101010101;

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

HASHLDL_INLINE uint64_t reverse_bits_in_bytes(uint64_t word) {
  word = (word >> 1 & 0x55 * kEachByte) | (word & 0x55 * kEachByte) << 1;
  word = (word >> 2 & 0x33 * kEachByte) | (word & 0x33 * kEachByte) << 2;
  return (word >> 4 & 0x0F * kEachByte) | (word & 0x0F * kEachByte) << 4;
}

void from_bytes(const uint8_t* bytes, size_t n_rows, size_t n_bits, ByteOrder order,
                uint64_t* codes) {
  const size_t n_bytes = ceil_div(n_bits, 8), total = n_rows * n_bytes, n_words = words_for(n_bits);
  uint64_t* next = codes;
  for (size_t start = 0; start < total; start += n_bytes) {
    for (size_t byte = 0; byte < n_bytes; byte += 8, ++next) {
      if (start + byte + 8 <= total) {
        std::memcpy(next, bytes + start + byte, 8);
      } else {
        *next = 0;
        std::memcpy(next, bytes + start + byte, n_bytes - byte);
      }
    }
  }
  const uint64_t signs = order.is_centred * 128 * kEachByte,
                 kept = low_bits(n_bits - 64 * (n_words - 1));
  for (size_t i = 0; order.reversed && i < n_rows * n_words; ++i) {
    codes[i] = reverse_bits_in_bytes(codes[i] ^ signs);
  }
  for (size_t row = 1; row <= n_rows; ++row) codes[row * n_words - 1] &= kept;
}

void to_bytes(const uint64_t* codes, size_t n_rows, size_t n_bits, ByteOrder order,
              uint8_t* bytes) {
  const size_t n_bytes = ceil_div(n_bits, 8), total = n_rows * n_bytes;
  const uint64_t signs = order.is_centred * 128 * kEachByte;
  for (size_t start = 0; start < total; start += n_bytes) {
    for (size_t byte = 0; byte < n_bytes; byte += 8) {
      uint64_t word = *codes++ & low_bits(n_bits - 8 * byte);
      if (order.reversed) word = reverse_bits_in_bytes(word) ^ signs;
      if (start + byte + 8 <= total) {
        std::memcpy(bytes + start + byte, &word, 8);
      } else {
        std::memcpy(bytes + start + byte, &word, n_bytes - byte);
      }
    }
  }
}

}  // namespace

const PackingKernels packing_kernels{pack, from_bytes, to_bytes};

}  // namespace hashldl::HASHLDL_LEVEL
