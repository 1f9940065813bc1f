// A walk's best estimates. It keeps what a Selection would, but thousands are alive at once, so
// they live side by side in their batch's arena.
#pragma once

#include <memory_resource>

#include "kernels/codes/ordering.hpp"
#include "search/selection.hpp"

namespace hashldl {

inline void sort(std::span<Hit> hits) {
  if (!ordering_kernels().sort_few(hits.data(), hits.size())) sort_hits(hits);
}

class Pool {
 public:
  // Keeps this many from now on, among the hits that are no farther than the k-th so far.
  void widen(size_t k, std::pmr::memory_resource& arena) {
    if (size_ >= k_ && size_) trim(0);
    k_ = k;
    if (2 * k <= capacity_) return;
    capacity_ = 3 * k;
    Hit* room = static_cast<Hit*>(arena.allocate(capacity_ * sizeof(Hit), alignof(Hit)));
    hits_ = std::copy_n(hits_, size_, room) - size_;
  }

  // Takes hits that are within the limit, and spoils them.
  void add(std::span<Hit> hits) {
    while (size_ + hits.size() > capacity_) {
      if (hits.size() > 2 * k_) limit_ = std::min(limit_, select(hits, k_ / 4));
      const size_t count = std::min(hits.size(), capacity_ - size_);
      size_ = std::copy_n(hits.begin(), count, hits_ + size_) - hits_;
      hits = hits.subspan(count);
      if (size_ > k_) trim(k_ / 4);
    }
    size_ = std::ranges::copy(hits, hits_ + size_).out - hits_;
    if (size_ >= (limit_ == UINT32_MAX ? k_ + 1 : 2 * k_)) trim(k_ / 4);
  }

  size_t k() const { return k_; }
  size_t size() const { return size_; }
  uint32_t limit() const { return limit_; }
  bool has_lost_none() const { return limit_ == UINT32_MAX; }
  const Hit* end() const { return hits_ + size_; }

  // The best k, or all if there are fewer, in no order.
  std::span<Hit> best() {
    if (size_ > k_) trim(0);
    return {hits_, size_};
  }

 private:
  // Cuts at least k hits down to the best k, and up to `slack` more. Returns the last distance.
  uint32_t select(std::span<Hit>& hits, size_t slack) const {
    const OrderingKernels& kernels = ordering_kernels();
    const uint32_t bound = kernels.find_bound(hits.data(), hits.size(), k_, slack);
    hits = hits.first(kernels.keep_within(hits.data(), hits.size(), bound));
    if (hits.size() <= k_ + slack) return bound;
    std::nth_element(hits.begin(), hits.begin() + k_ - 1, hits.end());  // Among those that tie.
    hits = hits.first(k_);
    return bound;
  }

  void trim(size_t slack) {
    std::span<Hit> hits(hits_, size_);
    limit_ = std::min(limit_, select(hits, slack));
    size_ = hits.size();
  }

  Hit* hits_ = nullptr;
  size_t size_ = 0, capacity_ = 0, k_ = 0;
  uint32_t limit_ = UINT32_MAX;
};

}  // namespace hashldl
