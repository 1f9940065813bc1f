#include "kernels/train/sweeps.hpp"

#include "simd/lanes.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

#if defined(__GNUC__) || defined(__clang__)
using Bytes = int8_t __attribute__((vector_size(kRegisterBytes)));
constexpr size_t kSideBySide = kSweptRows / sizeof(Bytes) < 8 ? 4 : 8;
#else
using Bytes = int8_t;
constexpr size_t kSideBySide = kSweptRows;
#endif

void sweep(const SweptSplit* splits, size_t n_splits, const int8_t* ranks, const uint8_t* parts,
           uint8_t part, uint8_t* slots) {
  for (size_t row = 0; row < kSweptRows; row += kSideBySide * sizeof(Bytes)) {
    Bytes at[kSideBySide] = {};
    for (const SweptSplit* split = splits; split != splits + n_splits; ++split) {
      const Bytes cut = Bytes{} + split->cut, from = Bytes{} + split->from;
      const Bytes to = Bytes{} + split->to;
      HASHLDL_UNROLL
      for (size_t i = 0; i < kSideBySide; ++i) {
        Bytes own;
        std::memcpy(&own, ranks + split->first_rank + row + i * sizeof own, sizeof own);
        at[i] = ((at[i] == from) & (own > cut)) ? to : at[i];
      }
    }
    HASHLDL_UNROLL
    for (size_t i = 0; i < kSideBySide; ++i) {
      const size_t first = row + i * sizeof(Bytes);
      Bytes own = at[i];
      if (parts) {
        Bytes own_parts, before;
        std::memcpy(&own_parts, parts + first, sizeof own);
        std::memcpy(&before, slots + first, sizeof own);
        own = own_parts == int8_t(part) ? own : before;
      }
      std::memcpy(slots + first, &own, sizeof own);
    }
  }
}

}  // namespace

const SweepKernels sweep_kernels{sweep};

}  // namespace hashldl::HASHLDL_LEVEL
