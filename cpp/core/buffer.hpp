// Memory that starts on a cache line, so that no vector load straddles two.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace hashldl {

inline constexpr size_t kCacheLine = 64;

template <class T>
std::shared_ptr<T[]> allocate(size_t count) {
  const size_t bytes = count * sizeof(T);
  void* memory = ::operator new(bytes, std::align_val_t{kCacheLine});
#if defined(MADV_HUGEPAGE)
  // Faulting in small pages would cost more than filling them.
  constexpr uintptr_t kHugePage = 2 << 20;
  if (bytes >= 2 * kHugePage) {
    const uintptr_t start = reinterpret_cast<uintptr_t>(memory);
    const uintptr_t first_page = (start + kHugePage - 1) & ~(kHugePage - 1);
    madvise(reinterpret_cast<void*>(first_page), start + bytes - first_page, MADV_HUGEPAGE);
  }
#endif
  return {static_cast<T*>(memory),
          [](T* data) { ::operator delete(data, std::align_val_t{kCacheLine}); }};
}

template <class T>
std::shared_ptr<T[]> zeroed(size_t count) {
  auto values = allocate<T>(count);
  std::fill_n(values.get(), count, T{});
  return values;
}

inline void prefetch_bytes([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes) {
#if defined(__GNUC__) || defined(__clang__)
  for (size_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
  asm volatile("");  // Or GCC drops the calls of a function that only prefetches.
#endif
}

}  // namespace hashldl
