#include "search/neighbours.hpp"

#include <algorithm>
#include <numeric>

namespace hashldl {
namespace {

// Up to here, keeping the neighbours in order costs less than the rows that a lagging limit lets
// in.
constexpr size_t kMaxOrdered = 48;

}  // namespace

bool Neighbours::offer(double distance, size_t row) {
  if (!(distance < limit_)) return false;
  const size_t capacity = k_ <= kMaxOrdered ? k_ : k_ + k_ / 2;
  if (found_.empty()) found_.reserve(capacity);
  if (found_.size() < capacity) found_.emplace_back(distance, row);
  if (k_ <= kMaxOrdered) {
    auto place = found_.end() - 1;
    for (; place != found_.begin() && place[-1].first > distance; --place) *place = place[-1];
    *place = {distance, row};
  }
  if (found_.size() < (limit_ < INFINITY ? capacity : k_)) return false;
  trim();
  return true;
}

void Neighbours::trim() {
  if (!is_full()) return;
  if (k_ > kMaxOrdered) std::nth_element(found_.begin(), found_.begin() + k_ - 1, found_.end());
  found_.resize(k_);
  limit_ = found_.back().first;
}

// Dealing the rows into as many even ranges leaves little to compare.
void sort_neighbours(std::vector<Neighbour>& neighbours) {
  const size_t count = neighbours.size();
  double lowest = INFINITY, highest = -INFINITY;
  for (const auto& [distance, row] : neighbours) {
    lowest = std::min(lowest, distance), highest = std::max(highest, distance);
  }
  const double per_range = double(count - 1) / (highest - lowest);
  if (count <= kMaxOrdered || !std::isnormal(per_range)) {
    return std::sort(neighbours.begin(), neighbours.end());
  }
  const auto range_of = [&](const Neighbour& n) { return size_t((n.first - lowest) * per_range); };
  std::vector<size_t> next(count + 1);
  for (const Neighbour& neighbour : neighbours) ++next[range_of(neighbour)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), size_t{0});
  std::vector<Neighbour> dealt(count);
  for (const Neighbour& neighbour : neighbours) dealt[next[range_of(neighbour)]++] = neighbour;
  for (size_t range = 0, begin = 0; range < count; begin = next[range++]) {
    if (next[range] - begin > 1) std::sort(dealt.begin() + begin, dealt.begin() + next[range]);
  }
  neighbours.swap(dealt);
}

}  // namespace hashldl
