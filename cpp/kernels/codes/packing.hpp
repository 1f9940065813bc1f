// Kernels that turn values and bytes into packed codes, and back.
#pragma once

#include <cstdint>

#include "kernels/vectors/rows.hpp"

namespace hashldl {

struct PackingKernels {
  // Sets a row's bit where its value is positive. Returns whether all the values are finite.
  bool (*pack)(const Rows& rows, size_t n_bits, uint64_t* codes);
  // Reverses the bits of each byte, and then inverts those that are set in `flipped`.
  void (*mirror)(const uint8_t* bytes, size_t count, uint8_t flipped, uint8_t* out);
};
HASHLDL_KERNEL_TABLE(PackingKernels, packing_kernels)

}  // namespace hashldl
