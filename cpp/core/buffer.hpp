// Memory that starts on a cache line, so that no vector load straddles two.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <new>
#include <span>

#if defined(__linux__)
#include <sys/mman.h>
#endif

namespace hashldl {

inline constexpr size_t kCacheLine = 64;

inline void* allocate_bytes(size_t bytes) {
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
  return memory;
}

inline void free_bytes(void* memory) { ::operator delete(memory, std::align_val_t{kCacheLine}); }

template <class T>
std::shared_ptr<T[]> allocate(size_t count) {
  return {static_cast<T*>(allocate_bytes(count * sizeof(T))), [](T* data) { free_bytes(data); }};
}

// The same memory, for containers and arenas.
inline std::pmr::memory_resource* large_memory() {
  static struct : std::pmr::memory_resource {
    void* do_allocate(size_t bytes, size_t) override { return allocate_bytes(bytes); }
    void do_deallocate(void* memory, size_t, size_t) override { free_bytes(memory); }
    bool do_is_equal(const memory_resource& other) const noexcept override {
      return this == &other;
    }
  } resource;
  return &resource;
}

template <class T>
std::shared_ptr<T[]> zeroed(size_t count) {
  auto values = allocate<T>(count);
  std::fill_n(values.get(), count, T{});
  return values;
}

// Room that is used again and again, and grows without keeping or clearing its values.
template <class T>
class Scratch {
 public:
  T* room_for(size_t count) {
    if (count > size_) values_ = allocate<T>(size_ = count + size_ / 2);
    return data();
  }
  T* data() const { return values_.get(); }

 private:
  std::shared_ptr<T[]> values_;
  size_t size_ = 0;
};

inline void prefetch_bytes([[maybe_unused]] const void* start, [[maybe_unused]] size_t bytes) {
#if defined(__GNUC__) || defined(__clang__)
  for (size_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const char*>(start) + at, 0, 2);
  }
  asm volatile("");  // Or GCC drops the calls of a function that only prefetches.
#endif
}

// Finding a page can take as long as fetching from it, and even a prefetch waits for that. The
// waits overlap only if little comes between them.
inline void prefetch_pages(std::span<const void* const> addresses) {
  for (const void* address : addresses) prefetch_bytes(address, 1);
}

}  // namespace hashldl
