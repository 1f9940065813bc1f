// Which bits tell codes apart. In real hashes some bits hardly vary and others move together, so
// buckets that are keyed by runs of bits are far fuller than they need be.
#pragma once

#include <array>
#include <vector>

#include "core/codes.hpp"

namespace hashldl {

class BitSample {
 public:
  static constexpr size_t kMostBits = 512;  // Of a longer code, only the most even bits are used.

  struct Bit {
    size_t index;
    double information;  // Two codes agree in it with the chance 2^-information.
  };

  // The codes are `stride` words apart, and there is at least one.
  BitSample(const uint64_t* codes, size_t stride, size_t count, size_t n_bits);

  // What it costs to take a sample and deal its bits.
  static double nanoseconds(size_t n_bits);

  // Of all the bits, as if they were independent.
  double information() const;

  // Groups take turns to pick the bit that adds most to those they have, up to `width` each.
  std::vector<std::vector<Bit>> deal(size_t n_groups, size_t width) const;

 private:
  static constexpr size_t kRows = 1024;

  struct Column {
    Bit bit;
    double share = 0;  // Of ones.
    std::array<uint64_t, kRows / 64> values = {};
  };

  static double squared_correlation(const Column& a, const Column& b);

  std::vector<Column> columns_;
};

}  // namespace hashldl
