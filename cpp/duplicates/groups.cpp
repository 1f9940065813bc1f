#include "duplicates/groups.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>
#include <optional>

namespace hashldl {
namespace {

using RowVector = std::vector<uint32_t>;
using Links = std::vector<std::pair<uint32_t, uint32_t>>;

constexpr uint32_t kNone = UINT32_MAX;
// So many rows that are all close to each other are worth counting without their pairs.
constexpr size_t kLeastClique = 64;

size_t pair_budget(size_t n_rows) { return std::min(8 * n_rows + (1 << 21), 32 * n_rows + 1024); }

// Sorting millions of rows takes long enough for Ctrl-C to matter.
template <class Range, class Key>
void sort_by(Range&& range, Workers& workers, const Key& key) {
  size_t n_compared = 0;
  std::ranges::sort(range, [&](const auto& a, const auto& b) {
    if (++n_compared % (1 << 16) == 0) workers.check_cancelled();
    return key(a) < key(b);
  });
}

// Runs search(sink) until it has handed `take` over `budget` pairs. Returns whether it finished.
template <class Search>
bool within_budget(size_t budget, const PairSink& take, const Search& search) {
  struct Spent {};
  size_t count = 0;
  try {
    search([&](std::span<const Pair> pairs) {
      take(pairs);
      if ((count += pairs.size()) > budget) throw Spent{};
    });
  } catch (const Spent&) {
    return false;
  }
  return true;
}

std::optional<Links> few_links(Space& space, RowList rows) {
  Links links;
  const PairSink hold = [&](std::span<const Pair> pairs) {
    for (const Pair& pair : pairs) links.emplace_back(pair.first, pair.second);
  };
  const auto join = [&](const PairSink& sink) { space.join(rows, sink); };
  if (!within_budget(pair_budget(rows.size()), hold, join)) return std::nullopt;
  return links;
}

// Takes rows in a given order. Each goes to the first kept row that is close, or else is kept.
class Leaders {
 public:
  explicit Leaders(Space& space) : of(space.n_rows, kNone), space_(space), place_(space.n_rows) {}

  void choose(RowList order) { choose(order, few_links(space_, order)); }

  // `links` are all the pairs among the rows, unless those were too many.
  void choose(RowList order, std::optional<Links> links) {
    if (links) return follow(order, *links);
    // The few leaders of a crowd in the first half remove it from the second.
    const RowList early = order.first(order.size() / 2), late = order.subspan(early.size());
    choose(early);
    RowVector kept, rest;
    std::ranges::copy_if(early, std::back_inserter(kept), [&](uint32_t r) { return of[r] == r; });
    number(kept);
    space_.cross(kept, late, [&](std::span<const Pair> pairs) {
      for (const auto& [leader, row, key] : pairs) {
        if (of[row] == kNone || place_[leader] < place_[of[row]]) of[row] = leader;
      }
    });
    std::ranges::copy_if(late, std::back_inserter(rest),
                         [&](uint32_t r) { return of[r] == kNone; });
    choose(rest);
  }

  RowVector of;

 private:
  void number(RowList order) {
    for (uint32_t i = 0; i < order.size(); ++i) place_[order[i]] = i;
  }

  void follow(RowList order, Links& links) {
    number(order);
    std::vector<size_t> starts(order.size() + 2);
    for (auto& [early, late] : links) {
      if (place_[late] < place_[early]) std::swap(early, late);
      ++starts[place_[early] + 2];
    }
    space_.workers.check_cancelled();
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    RowVector later(links.size());
    for (const auto& [early, late] : links) later[starts[place_[early] + 1]++] = late;
    for (size_t i = 0; i < order.size(); ++i) {
      if (of[order[i]] != kNone) continue;
      of[order[i]] = order[i];
      for (size_t j = starts[i]; j < starts[i + 1]; ++j) {
        if (of[later[j]] == kNone) of[later[j]] = order[i];
      }
    }
  }

  Space& space_;
  RowVector place_;
};

// Union-find, with each component's earliest row as its root.
class Components {
 public:
  Components(Space& space, RowList rows) : space_(space), parent_(space.n_rows) {
    std::iota(parent_.begin(), parent_.end(), 0);
    if (try_join(rows)) return;
    Leaders leaders(space);
    leaders.choose(rows, std::nullopt);
    for (const uint32_t row : rows) unite(row, leaders.of[row]);
    connect({rows.begin(), rows.end()});
  }

  uint32_t root(uint32_t row) {
    while (parent_[row] != row) row = parent_[row] = parent_[parent_[row]];
    return row;
  }

 private:
  void unite(uint32_t a, uint32_t b) {
    a = root(a), b = root(b);
    parent_[std::max(a, b)] = std::min(a, b);
  }

  template <class Search>
  bool try_uniting(size_t n_rows, const Search& search) {
    const PairSink unite_all = [&](std::span<const Pair> pairs) {
      for (const Pair& pair : pairs) unite(pair.first, pair.second);
    };
    return within_budget(pair_budget(n_rows), unite_all, search);
  }

  bool try_join(RowList rows) {
    return try_uniting(rows.size(), [&](const PairSink& sink) { space_.join(rows, sink); });
  }

  bool is_one(RowList rows) {
    return std::ranges::all_of(rows, [&](uint32_t row) { return root(row) == root(rows[0]); });
  }

  // Deals whole components, largest first, to the smaller half. There must be at least two.
  std::array<RowVector, 2> halves(RowList rows) {
    std::vector<std::pair<uint32_t, uint32_t>> by_root;
    for (const uint32_t row : rows) by_root.emplace_back(root(row), row);
    sort_by(by_root, space_.workers, std::identity());
    std::vector<std::span<const std::pair<uint32_t, uint32_t>>> parts;
    for (size_t begin = 0, end = 0; begin < by_root.size(); begin = end) {
      while (end < by_root.size() && by_root[end].first == by_root[begin].first) ++end;
      parts.emplace_back(&by_root[begin], end - begin);
    }
    sort_by(parts, space_.workers,
            [](const auto& part) { return std::pair(~part.size(), part[0]); });
    std::array<RowVector, 2> halves;
    for (const auto& part : parts) {
      RowVector& half = halves[halves[1].size() < halves[0].size()];
      for (const auto& [root, row] : part) half.push_back(row);
    }
    return halves;
  }

  // Pairs within a component are of no use, so rows are divided until those are all that is left.
  void connect(const RowVector& rows) {
    if (is_one(rows)) return;
    const auto both = halves(rows);
    for (const RowVector& half : both) {
      if (!is_one(half) && !try_join(half)) connect(half);
    }
    link(both[0], both[1]);
  }

  void link(RowList a, RowList b) {
    const auto is_done = [&] { return root(a[0]) == root(b[0]) && is_one(a) && is_one(b); };
    const auto cross = [&](const PairSink& sink) { space_.cross(a, b, sink); };
    if (is_done() || try_uniting(a.size() + b.size(), cross) || is_done()) return;
    if (is_one(a) || (a.size() < b.size() && !is_one(b))) std::swap(a, b);
    for (const RowVector& half : halves(a)) link(half, b);
  }

  Space& space_;
  RowVector parent_;
};

// Rows in order of their cliques. Those from the last start on are in none.
struct Cliques {
  RowVector rows;
  std::vector<size_t> starts;
};

// The rows within half the radius of a leader are all close to each other.
Cliques find_cliques(Space& space, RowList rows) {
  Leaders leaders(space);
  leaders.choose(rows, std::nullopt);
  RowVector clique_of(space.n_rows, kNone), sizes(space.n_rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i % 4096 == 0) space.workers.check_cancelled();
    const uint32_t row = rows[i], leader = leaders.of[row];
    if (space.is_half_radius(space.key(leader, row))) ++sizes[clique_of[row] = leader];
  }
  for (uint32_t& clique : clique_of) {
    if (clique != kNone && sizes[clique] < kLeastClique) clique = kNone;
  }
  Cliques cliques{{rows.begin(), rows.end()}, {0}};
  sort_by(cliques.rows, space.workers,
          [&](uint32_t row) { return std::pair(clique_of[row], row); });
  for (size_t i = 0; i < rows.size() && clique_of[cliques.rows[i]] != kNone;) {
    cliques.starts.push_back(i += sizes[clique_of[cliques.rows[i]]]);
  }
  return cliques;
}

void count_in_cliques(Space& space, RowList rows, std::span<const size_t> starts,
                      const uint32_t* weights, uint32_t* counts) {
  const auto part = [&](size_t begin, size_t end) { return rows.subspan(begin, end - begin); };
  if (starts.size() > 2) {
    const size_t middle = starts.size() / 2;
    count_in_cliques(space, rows, starts.first(middle + 1), weights, counts);
    count_in_cliques(space, rows, starts.subspan(middle), weights, counts);
    space.count_between(part(starts[0], starts[middle]), part(starts[middle], starts.back()),
                        weights, counts);
    return;
  }
  uint32_t total = 0;
  for (const uint32_t row : part(starts[0], starts.back())) total += weights[row];
  for (const uint32_t row : part(starts[0], starts.back())) counts[row] += total - weights[row];
}

// The rows with most neighbours come first, and among those the ones whose last twin is latest.
RowVector butina_order(Space& space, RowList rows, const std::optional<Links>& links,
                       const RowVector& weights, const RowVector& last_twins) {
  RowVector counts = weights;
  if (links) {
    for (const auto& [a, b] : *links) counts[a] += weights[b], counts[b] += weights[a];
  } else {
    const auto [sorted, starts] = find_cliques(space, rows);
    const RowList tight = RowList(sorted).first(starts.back());
    const RowList loose = RowList(sorted).subspan(starts.back());
    count_in_cliques(space, sorted, starts, weights.data(), counts.data());
    space.count_between(tight, loose, weights.data(), counts.data());
    space.count_among(loose, weights.data(), counts.data());
  }
  // A row without a close one may come anywhere, and most are such.
  RowVector order(rows.begin(), rows.end());
  const auto lonely = std::partition(order.begin(), order.end(),
                                     [&](uint32_t r) { return counts[r] > weights[r]; });
  sort_by(std::span(order.begin(), lonely), space.workers,
          [&](uint32_t row) { return std::pair(~counts[row], ~last_twins[row]); });
  return order;
}

}  // namespace

std::vector<uint32_t> find_leaders(Space& space, RowList rows, Grouping method) {
  RowVector twins(space.n_rows), distinct;
  space.find_twins(rows, twins.data());
  std::ranges::copy_if(rows, std::back_inserter(distinct),
                       [&](uint32_t r) { return twins[r] == r; });
  const auto lead_by = [&](const auto& leader_of) {
    for (const uint32_t row : rows) twins[row] = leader_of(twins[row]);
    return std::move(twins);
  };
  if (method == Grouping::kComponents) {
    Components components(space, distinct);
    return lead_by([&](uint32_t row) { return components.root(row); });
  }
  Leaders leaders(space);
  std::optional<Links> links = few_links(space, distinct);
  if (method == Grouping::kLeader) {
    leaders.choose(distinct, std::move(links));
    return lead_by([&](uint32_t row) { return leaders.of[row]; });
  }
  RowVector weights(space.n_rows), last_twins(space.n_rows);
  for (const uint32_t row : rows) ++weights[twins[row]], last_twins[twins[row]] = row;
  const RowVector order = butina_order(space, distinct, links, weights, last_twins);
  leaders.choose(order, std::move(links));
  return lead_by([&](uint32_t row) { return last_twins[leaders.of[row]]; });
}

}  // namespace hashldl
