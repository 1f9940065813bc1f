#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>

#if defined(HASHLDL_X86)
#include <cpuid.h>
#endif

namespace hashldl {
namespace {

std::string name_of(SimdLevel level) {
  constexpr const char* kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(level)];
}

std::vector<SimdLevel> supported() {
  std::vector<SimdLevel> levels{SimdLevel::kPortable};
#if defined(HASHLDL_X86)
  // Clang for Windows does not link what __builtin_cpu_supports needs.
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned a = 0, b = 0, c = 0, d = 0, saved = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) {
    return levels;
  }
  __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // The registers that the OS saves.
  constexpr unsigned kYmm = 0x06, kZmm = 0xe6;
  if (__get_cpuid_count(7, 0, &a, &b, &c, &d) && has(saved, kYmm) &&
      has(b, bit_AVX2 | bit_BMI | bit_BMI2)) {
    levels.push_back(SimdLevel::kAvx2);
    if (has(saved, kZmm) && has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) &&
        has(c, bit_AVX512VBMI | bit_AVX512VNNI)) {
      levels.push_back(SimdLevel::kAvx512);
    }
  }
#elif defined(HASHLDL_ARM)
  levels.push_back(SimdLevel::kNeon);
#endif
  return levels;
}

std::atomic<SimdLevel> current{supported().back()};

}  // namespace

SimdLevel simd_level() { return current.load(std::memory_order_relaxed); }

std::string simd_level_name() { return name_of(simd_level()); }

std::vector<std::string> supported_simd_levels() {
  std::vector<std::string> names;
  for (SimdLevel level : supported()) names.push_back(name_of(level));
  return names;
}

void set_simd_level(const std::string& name) {
  std::string choices;
  for (SimdLevel level : supported()) {
    if (name_of(level) == name) return current.store(level);
    choices += (choices.empty() ? "" : ", ") + name_of(level);
  }
  throw std::invalid_argument("HASHLDL_SIMD is '" + name + "', but this CPU runs only: " + choices);
}

}  // namespace hashldl
