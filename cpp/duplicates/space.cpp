#include "duplicates/space.hpp"

namespace hashldl {

PairSink counting_sink(const uint32_t* weights, uint32_t* counts) {
  return [=](std::span<const Pair> pairs) {
    for (const Pair& pair : pairs) {
      counts[pair.first] += weights[pair.second];
      counts[pair.second] += weights[pair.first];
    }
  };
}

void Space::count_among(RowList rows, const uint32_t* weights, uint32_t* counts) {
  join(rows, counting_sink(weights, counts));
}

void Space::count_between(RowList a, RowList b, const uint32_t* weights, uint32_t* counts) {
  cross(a, b, counting_sink(weights, counts));
}

void PairBuffer::flush() {
  if (pairs_.empty()) return;
  const std::lock_guard lock(turn_);
  sink_(pairs_);
  pairs_.clear();
}

}  // namespace hashldl
