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

void sweep(const SweptSplit* splits, size_t n_splits, const int8_t* ranks, uint8_t* slots) {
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
      const Bytes own = at[i];
      std::memcpy(slots + row + i * sizeof own, &own, sizeof own);
    }
  }
}

}  // namespace

const SweepKernels sweep_kernels{sweep};

}  // namespace hashldl::HASHLDL_LEVEL
