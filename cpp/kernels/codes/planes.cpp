#include "kernels/codes/planes.hpp"

#include "kernels/codes/adders.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr size_t kRegisterRows = 64 * kLaneWords;
constexpr int kCountDigits = digits_for(kMaxBits);

// Rows and planes are visited in strides, which the CPU's own prefetcher does not follow. So each
// block fetches the memory of the next, which need not exist.
HASHLDL_INLINE void prefetch_after(const uint64_t* start, size_t n_words) {
  prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(start) + 8 * n_words));
}

// Moves word w of kRegisterRows codes to where transpose() takes it: code 64 e + i goes to
// element e of rows[i]. Only the codes from `begin` to `end` exist; the rest read as zero.
void load_column(const uint64_t* codes, size_t n_words, size_t begin, size_t end, size_t ahead,
                 Lanes (&rows)[64]) {
  if (begin == 0 && end == kRegisterRows) {
    for (size_t i = 0; i < 64; ++i) {
      prefetch_after(codes, ahead + i * kLaneWords);
      uint64_t words[kLaneWords];
      HASHLDL_UNROLL
      for (size_t e = 0; e < kLaneWords; ++e) words[e] = codes[(64 * e + i) * n_words];
      rows[i] = load(words);
    }
    return;
  }
  uint64_t words[64][kLaneWords] = {};
  for (size_t row = begin; row < end; ++row) {
    words[row % 64][row / 64] = codes[(row - begin) * n_words];
  }
  std::memcpy(rows, words, sizeof words);
}

Lanes first_lanes(size_t count) {
  uint64_t words[kLaneWords];
  for (size_t e = 0; e < kLaneWords; ++e) words[e] = low_bits(count - smaller(count, 64 * e));
  return load(words);
}

void write_register(const uint64_t* codes, size_t n_bits, size_t begin, size_t end,
                    uint64_t* planes) {
  const size_t n_words = words_for(n_bits), block_words = planes_for(n_bits) * kPlaneWords;
  const Lanes earlier = first_lanes(begin), fresh = first_lanes(end) & ~earlier;
  const auto put = [&](size_t plane, Lanes bits) {
    uint64_t* at = planes + plane * kPlaneWords;
    prefetch_after(at, block_words);
    store(at, begin ? (load(at) & earlier) | bits : bits);
  };
  Lanes zeros[kCountDigits] = {};
  for (size_t w = 0; w < n_words; ++w) {
    Lanes rows[64];
    load_column(codes + w, n_words, begin, end, (n_words + w) * kRegisterRows, rows);
    transpose(rows);
    const size_t used = smaller<size_t>(64, n_bits - 64 * w);
    for (size_t j = 0; j < used; ++j) put(64 * w + j, rows[j]);
    for (size_t j = 0; j < used; j += 32) {
      add_group<0, 32>(zeros, [&](int i) { return j + i < used ? ~rows[j + i] : Lanes{}; });
    }
  }
  const int n_digits = digits_for(n_bits);
  for (int i = 0; i < n_digits; ++i) put(n_bits + i, zeros[i] & fresh);
  put(n_bits + n_digits, Lanes{});
}

void write_row(const uint64_t* code, size_t n_bits, size_t row, uint64_t* block) {
  uint64_t* word = block + row / 64;
  const auto put = [&](uint64_t bits, size_t count) {
    for (size_t j = 0; j < count; ++j, word += kPlaneWords) {
      *word = (*word & low_bits(row % 64)) | (bits >> j & 1) << row % 64;
    }
  };
  size_t n_zeros = 0;
  for (size_t first = 0; first < n_bits; first += 64, ++code) {
    put(*code, smaller<size_t>(64, n_bits - first));
    n_zeros += count_bits(~*code & low_bits(n_bits - first));
  }
  put(n_zeros, digits_for(n_bits));
}

void write(const uint64_t* codes, size_t n_rows, size_t n_bits, size_t first_row, uint64_t* block) {
  if (n_rows < kRowsWorthTransposing) {
    if (first_row == 0) std::memset(block, 0, planes_for(n_bits) * kPlaneWords * sizeof *block);
    for (size_t i = 0; i < n_rows; ++i)
      write_row(codes + i * words_for(n_bits), n_bits, first_row + i, block);
    return;
  }
  for (size_t part = first_row / kRegisterRows; part < kPlaneWords / kLaneWords; ++part) {
    const size_t begin = first_row - smaller(first_row, part * kRegisterRows);
    const size_t taken = smaller(n_rows, kRegisterRows - begin);
    write_register(codes, n_bits, begin, begin + taken, block + part * kLaneWords);
    codes += taken * words_for(n_bits);
    n_rows -= taken;
  }
}

void read(const uint64_t* block, size_t n_bits, uint64_t* codes) {
  const size_t n_words = words_for(n_bits), n_planes = planes_for(n_bits);
  for (size_t part = 0; part < kPlaneWords; part += kLaneWords) {
    for (size_t w = 0; w < n_words; ++w) {
      Lanes rows[64];
      for (size_t j = 0, plane = 64 * w; j < 64; ++j, ++plane) {
        prefetch_after(block, (n_planes + plane) * kPlaneWords);
        prefetch_after(codes, (n_words + w) * kBlockRows + j * kPlaneWords);
        rows[j] = plane < n_bits ? load(block + plane * kPlaneWords + part) : Lanes{};
      }
      transpose(rows);
      for (size_t i = 0; i < 64; ++i) {
        uint64_t words[kLaneWords];
        store(words, rows[i]);
        HASHLDL_UNROLL
        for (size_t e = 0; e < kLaneWords; ++e)
          codes[(64 * (part + e) + i) * n_words + w] = words[e];
      }
    }
  }
}

void read_row(const uint64_t* block, size_t n_bits, size_t row, uint64_t* code) {
  const uint64_t* word = block + row / 64;
  for (size_t first = 0; first < n_bits; first += 64) {
    uint64_t bits = 0;
    for (size_t j = 0; j < smaller<size_t>(64, n_bits - first); ++j, word += kPlaneWords) {
      bits |= (*word >> row % 64 & 1) << j;
    }
    *code++ = bits;
  }
}

// Squeezes the marked bits of each word down to its low end. A bit falls by the number of
// unmarked bits below it, and round r moves those whose fall has binary digit r set. PEXT does the
// same for one word, but NEON lacks it and older AMD CPUs take hundreds of cycles over it.
class Squeezer {
 public:
  explicit Squeezer(Lanes mask) : mask_(mask) {
    Lanes gaps = ~mask << 1;
    for (unsigned round = 0; round < 6; ++round) {
      Lanes odd = gaps;
      for (unsigned shift = 1; shift < 64; shift *= 2) odd ^= odd << shift;
      moving_[round] = odd & mask;
      mask = move(mask, round);
      gaps &= ~odd;
    }
  }

  HASHLDL_INLINE Lanes operator()(Lanes bits) const {
    bits &= mask_;
    HASHLDL_UNROLL
    for (unsigned round = 0; round < 6; ++round) bits = move(bits, round);
    return bits;
  }

 private:
  HASHLDL_INLINE Lanes move(Lanes bits, unsigned round) const {
    return (bits & ~moving_[round]) | (bits & moving_[round]) >> (1u << round);
  }

  Lanes mask_;
  Lanes moving_[6];
};

void gather(const uint64_t* block, size_t n_planes, const uint64_t* mask, size_t n_filled,
            uint64_t* packed) {
  constexpr size_t kRun = 64;  // Planes at a time: few enough for the first-level cache.
  const auto word_of = [&](size_t row) {
    return packed + row / kBlockRows * n_planes * kPlaneWords + row % kBlockRows / 64;
  };
  for (size_t part = 0; part < kPlaneWords; part += kLaneWords) {
    const Lanes marked = load(mask + part);
    if (!any(marked)) continue;
    const Squeezer squeeze(marked);
    for (size_t first = 0; first < n_planes; first += kRun) {
      const size_t run = smaller(kRun, n_planes - first);
      alignas(Lanes) uint64_t squeezed[kRun][kLaneWords];
      for (size_t j = 0; j < run; ++j) {
        store(squeezed[j], squeeze(load(block + (first + j) * kPlaneWords + part)));
      }
      for (size_t e = 0, row = n_filled; e < kLaneWords; row += count_bits(mask[part + e++])) {
        if (!mask[part + e]) continue;
        const size_t shift = row % 64;
        uint64_t* low = word_of(row) + first * kPlaneWords;
        if (shift == 0) {
          for (size_t j = 0; j < run; ++j) low[j * kPlaneWords] = squeezed[j][e];
          continue;
        }
        for (size_t j = 0; j < run; ++j) low[j * kPlaneWords] |= squeezed[j][e] << shift;
        if (shift + count_bits(mask[part + e]) <= 64) continue;
        uint64_t* high = word_of(row + 64) + first * kPlaneWords;
        for (size_t j = 0; j < run; ++j) high[j * kPlaneWords] = squeezed[j][e] >> (64 - shift);
      }
    }
    n_filled += count_lanes(marked);
  }
}

}  // namespace

const Layout bit_planes{planes_for, write, read, read_row, gather};

}  // namespace hashldl::HASHLDL_LEVEL
