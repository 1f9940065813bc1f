#include "index/byte_planes.hpp"

#include <algorithm>
#include <bit>

namespace hashldl {
namespace {

constexpr size_t kHalf = kBlockRows / 2;

size_t position(size_t row) { return row % kHalf * 2 + row / kHalf; }

uint8_t* bytes(uint64_t* words) { return reinterpret_cast<uint8_t*>(words); }
const uint8_t* bytes(const uint64_t* words) { return reinterpret_cast<const uint8_t*>(words); }

void copy_code(const uint8_t* from, size_t from_step, size_t n_bits, uint8_t* to, size_t to_step) {
  for (size_t j = 0; j < n_bits / 8; ++j) to[j * to_step] = from[j * from_step];
}

size_t n_planes(size_t n_bits) { return n_bits; }

void write(const uint64_t* codes, size_t n_rows, size_t n_bits, size_t first_row, uint64_t* block) {
  if (first_row == 0) std::fill_n(block, n_bits * kPlaneWords, 0);
  for (size_t row = first_row; row < first_row + n_rows; ++row, codes += words_for(n_bits)) {
    copy_code(bytes(codes), 1, n_bits, bytes(block) + position(row), kBlockRows);
  }
}

void read_row(const uint64_t* block, size_t n_bits, size_t row, uint64_t* code) {
  code[words_for(n_bits) - 1] = 0;
  copy_code(bytes(block) + position(row), kBlockRows, n_bits, bytes(code), 1);
}

void read(const uint64_t* block, size_t n_bits, uint64_t* codes) {
  for (size_t row = 0; row < kBlockRows; ++row) {
    read_row(block, n_bits, row, codes + row * words_for(n_bits));
  }
}

void gather(const uint64_t* block, size_t n_planes, const uint64_t* mask, size_t n_filled,
            uint64_t* packed) {
  for (size_t w = 0; w < kPlaneWords; ++w) {
    for (uint64_t marks = mask[w]; marks; marks &= marks - 1, ++n_filled) {
      uint8_t* target = bytes(packed + n_filled / kBlockRows * n_planes * kPlaneWords);
      copy_code(bytes(block) + position(64 * w + std::countr_zero(marks)), kBlockRows, n_planes,
                target + position(n_filled % kBlockRows), kBlockRows);
    }
  }
}

}  // namespace

const Layout kBytePlanes{n_planes, write, read, read_row, gather};

}  // namespace hashldl
