#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>

namespace hashldl {
namespace {

std::string name_of(SimdLevel level) {
  constexpr const char* kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(level)];
}

std::vector<SimdLevel> supported() {
  std::vector<SimdLevel> levels{SimdLevel::kPortable};
#if defined(HASHLDL_X86)
  // These checks include the operating system's support for the wider registers.
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    levels.push_back(SimdLevel::kAvx2);
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vnni")) {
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
