// Chooses the instruction set at run time.
#pragma once

#include <string>
#include <vector>

namespace hashldl {

enum class SimdLevel { kPortable, kAvx2, kAvx512, kNeon };

SimdLevel simd_level();
std::string simd_level_name();

// The levels that this build and this CPU can run, slowest first.
std::vector<std::string> supported_simd_levels();

// Throws std::invalid_argument for a name that is not a supported level.
void set_simd_level(const std::string& name);

}  // namespace hashldl

#if defined(HASHLDL_X86)
#define HASHLDL_RETURN_VECTOR_TABLE(name)                      \
  if (simd_level() == SimdLevel::kAvx512) return avx512::name; \
  if (simd_level() == SimdLevel::kAvx2) return avx2::name;
#elif defined(HASHLDL_ARM)
#define HASHLDL_RETURN_VECTOR_TABLE(name) \
  if (simd_level() == SimdLevel::kNeon) return neon::name;
#else
#define HASHLDL_RETURN_VECTOR_TABLE(name)
#endif

// Declares a table of kernels for each level, and name(), which returns the one in use.
// clang-format off
#define HASHLDL_KERNEL_TABLE(Table, name)         \
  namespace portable { extern const Table name; } \
  namespace avx2 { extern const Table name; }     \
  namespace avx512 { extern const Table name; }   \
  namespace neon { extern const Table name; }     \
  inline const Table& name() {                    \
    HASHLDL_RETURN_VECTOR_TABLE(name)             \
    return portable::name;                        \
  }
// clang-format on
