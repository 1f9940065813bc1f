#include "limits.hpp"

#include <numeric>

#include "core/buffer.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {
namespace {

template <class Action>
double best_seconds(const Action& action) {
  double best = 1e9;
  for (int i = 0; i < 5; ++i) best = std::min(best, cpu_seconds(action));
  return best;
}

constexpr int kRounds = 300'000, kInstructionsPerRound = 4 * 12;

// RATE repeats an instruction on twelve independent registers, written \r, with registers 14 and
// 15 as zeroed operands. It returns instructions a second.
// clang-format off
#if defined(HASHLDL_X86)
#define ZERO(r) "xorps %%xmm" r ", %%xmm" r "\n"
#define R(n) "xmm" #n
#else
#define ZERO(r) "movi v" r ".4s, 0\n"
#define R(n) "v" #n
#endif
#define EACH(text) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" text "\n.endr\n"
#define USED R(0), R(1), R(2), R(3), R(4), R(5), R(6), R(7), R(8), R(9), R(10), R(11), R(14), R(15)
#define RATE(instruction)                                                                        \
  (kRounds * kInstructionsPerRound / best_seconds([] {                                           \
     asm volatile(EACH(ZERO("\\r\\()")) ZERO("14") ZERO("15") ::: USED);                         \
     for (int i = 0; i < kRounds; ++i) asm volatile(".rept 4\n" EACH(instruction) ".endr" ::: USED); \
   }))
// clang-format on

Level measure([[maybe_unused]] SimdLevel level) {
#if defined(HASHLDL_X86)
  if (level == SimdLevel::kAvx512) {
    return {512, 2, RATE("vpternlogq $0x96, %%zmm14, %%zmm15, %%zmm\\r"),
            RATE("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\r")};
  }
  if (level == SimdLevel::kAvx2) {
    return {256, 5, RATE("vpxor %%ymm14, %%ymm\\r, %%ymm\\r"),
            RATE("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\r")};
  }
  return {128, 5, RATE("pxor %%xmm14, %%xmm\\r"), RATE("mulps %%xmm14, %%xmm\\r")};
#else
  return {128, 3, RATE("eor v\\r\\().16b, v\\r\\().16b, v14.16b"),
          RATE("fmla v\\r\\().4s, v14.4s, v15.4s")};
#endif
}

}  // namespace

std::vector<int64_t> all_levels() {
  std::vector<int64_t> levels(supported_simd_levels().size());
  std::iota(levels.begin(), levels.end(), 0);
  return levels;
}

Level use_level(benchmark::State& state) {
  set_simd_level(supported_simd_levels()[state.range(0)]);
  const Level level = measure(simd_level());
  state.SetLabel(simd_level_name() + ": " + std::to_string(level.logic_per_second / 1e9) +
                 " logic and " + std::to_string(level.multiplies_per_second / 1e9) +
                 " multiply instructions a ns");
  return level;
}

double bytes_read_per_second() {
  constexpr size_t kWords = 32 << 20;
  const auto words = allocate<uint64_t>(kWords);
  std::fill_n(words.get(), kWords, 1);
  return 8 * kWords / best_seconds([&] {
           uint64_t sum = 0;
           for (size_t i = 0; i < kWords; i += kCacheLine / 8) sum += words[i];
           benchmark::DoNotOptimize(sum);
         });
}

}  // namespace hashldl
