// Kernels that turn values and bytes into packed codes, and back.
#pragma once

#include <cstdint>

#include "kernels/vectors/rows.hpp"

namespace hashldl {

// How another library's byte differs from ours.
struct ByteOrder {
  bool reversed;    // Its first bit is highest.
  bool is_centred;  // It is also signed, and 128 less.
};

struct PackingKernels {
  // Sets a row's bit where its value is positive. Returns whether all the values are finite.
  bool (*pack)(const Rows& rows, size_t n_bits, uint64_t* codes);
  // Rows of bytes are as short as n_bits allows. Padding bits are cleared both ways.
  void (*from_bytes)(const uint8_t* bytes, size_t n_rows, size_t n_bits, ByteOrder,
                     uint64_t* codes);
  void (*to_bytes)(const uint64_t* codes, size_t n_rows, size_t n_bits, ByteOrder, uint8_t* bytes);
};
HASHLDL_KERNEL_TABLE(PackingKernels, packing_kernels)

}  // namespace hashldl
