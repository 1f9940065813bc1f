// A stable sort of items whose keys are small numbers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

namespace hashldl {

template <class Items, class Item>
void sort_by_key(const Items& items, uint32_t Item::* key, std::size_t n_keys, Items& sorted) {
  std::vector<uint32_t> next(n_keys);
  for (const Item& item : items) ++next[item.*key];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0u);
  sorted.resize(items.size());
  for (const Item& item : items) sorted[next[item.*key]++] = item;
}

}  // namespace hashldl
