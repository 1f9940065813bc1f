#include "duplicates/pairs.hpp"

#include <algorithm>
#include <deque>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

namespace hashldl {
namespace {

// One row in so many is sampled, which leaves one pair in its square.
constexpr size_t kSampling = 32;
// A sample with this many pairs tells their total well enough to refuse by.
constexpr size_t kConvincingPairs = 100'000;
constexpr size_t kCheckedEvery = 1 << 16;

[[noreturn]] void refuse(size_t most) {
  std::string limit = std::to_string(most);
  for (size_t end = limit.size(); end > 3; end -= 3) limit.insert(end - 3, 1, ',');
  throw std::length_error("there are over " + limit +
                          " pairs within the radius; use a smaller one, or ask for groups");
}

// Refuses once the count is past `enough`.
size_t count_pairs(Space& space, RowList rows, size_t enough, size_t most) {
  size_t count = 0;
  space.join(rows, [&](std::span<const Pair> pairs) {
    if ((count += pairs.size()) > enough) refuse(most);
  });
  return count;
}

// Pairs are counted before they are held only if a sample leaves it in doubt that they fit.
void check_room(Space& space, RowList rows, size_t most) {
  if (rows.size() * (rows.size() - 1) / 2 <= most) return;
  std::vector<uint32_t> sample;
  std::mt19937 random;
  for (const uint32_t row : rows) {
    if (random() % kSampling == 0) sample.push_back(row);
  }
  const size_t at_most = most / (kSampling * kSampling);
  const size_t count = count_pairs(space, sample, std::max(2 * at_most, kConvincingPairs), most);
  if (count > at_most / 2) count_pairs(space, rows, most, most);
}

std::vector<Pair> in_order(const std::deque<Pair>& found, Space& space) {
  // Ranges of first rows, each with a few pairs if they spread evenly.
  int shift = 0;
  while (space.n_rows >> shift > found.size()) ++shift;
  std::vector<size_t> starts((space.n_rows >> shift) + 3);
  for (const Pair& pair : found) ++starts[(pair.first >> shift) + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Pair> pairs(found.size());
  size_t n_placed = 0;
  for (const Pair& pair : found) {
    if (++n_placed % kCheckedEvery == 0) space.workers.check_cancelled();
    pairs[starts[(pair.first >> shift) + 1]++] = pair;
  }
  const auto rows_of = [](const Pair& pair) { return uint64_t{pair.first} << 32 | pair.second; };
  constexpr size_t kRangesPerTask = 256;
  const size_t n_ranges = starts.size() - 2;
  const auto sort_ranges = [&](size_t task, size_t) {
    for (size_t i = task * kRangesPerTask; i < std::min(n_ranges, (task + 1) * kRangesPerTask);
         ++i) {
      std::ranges::sort(pairs.begin() + starts[i], pairs.begin() + starts[i + 1], {}, rows_of);
    }
  };
  const size_t n_threads = space.workers.threads_for(10 * double(pairs.size()));
  space.workers.run(n_ranges / kRangesPerTask + 1, n_threads, sort_ranges);
  return pairs;
}

}  // namespace

std::vector<Pair> close_pairs(Space& space, RowList rows, size_t most) {
  if (rows.size() < 2) return {};
  check_room(space, rows, most);
  std::deque<Pair> found;
  space.join(rows, [&](std::span<const Pair> pairs) {
    if (found.size() + pairs.size() > most) refuse(most);
    for (const auto& [a, b, key] : pairs) found.push_back({std::min(a, b), std::max(a, b), key});
  });
  return in_order(found, space);
}

}  // namespace hashldl
