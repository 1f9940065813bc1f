#include <bit>
#include <numeric>

#include "duplicates/code_space.hpp"
#include "duplicates/groups.hpp"
#include "duplicates/pairs.hpp"
#include "duplicates/vector_space.hpp"
#include "search/code_search.hpp"
#include "search/jaccard.hpp"
#include "support.hpp"

namespace hashldl {
namespace {

// Each code is one of a few centres with up to three bits changed.
std::vector<uint64_t> clustered_codes(size_t count, size_t n_bits, size_t n_centres) {
  const size_t n_words = words_for(n_bits);
  const auto centres = random_codes(n_centres, n_bits, 1);
  std::vector<uint64_t> codes(count * n_words);
  std::mt19937_64 random(2);
  for (size_t row = 0; row < count; ++row) {
    std::copy_n(&centres[random() % n_centres * n_words], n_words, &codes[row * n_words]);
    for (size_t flips = random() % 4; flips; --flips) {
      const size_t bit = random() % n_bits;
      codes[row * n_words + bit / 64] ^= uint64_t{1} << bit % 64;
    }
  }
  return codes;
}

BlockStore store_of(const std::vector<uint64_t>& codes, size_t n_bits) {
  Workers workers(1);
  return BlockStore(n_bits).appended(codes.data(), codes.size() / words_for(n_bits), workers);
}

std::vector<uint32_t> first_rows(size_t count) {
  std::vector<uint32_t> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

using Neighbours = std::vector<std::vector<uint32_t>>;

std::vector<uint32_t> plain_leaders(const Neighbours& near, Grouping method) {
  std::vector<uint32_t> order = first_rows(near.size()), leaders(near.size(), UINT32_MAX);
  if (method == Grouping::kButina) {
    std::ranges::sort(order, std::greater(),
                      [&](uint32_t r) { return std::pair(near[r].size(), r); });
  }
  for (const uint32_t leader : order) {
    if (leaders[leader] != UINT32_MAX) continue;
    leaders[leader] = leader;
    for (std::vector<uint32_t> reached{leader}; !reached.empty();) {
      const uint32_t from = reached.back();
      reached.pop_back();
      for (const uint32_t row : near[from]) {
        if (leaders[row] != UINT32_MAX) continue;
        leaders[row] = leader;
        if (method == Grouping::kComponents) reached.push_back(row);
      }
    }
  }
  return leaders;
}

// Against measuring each pair by itself.
void check_space(Space& space) {
  const auto rows = first_rows(space.n_rows);
  const std::vector<Pair> pairs = close_pairs(space, rows, SIZE_MAX);
  Neighbours near(rows.size());
  size_t n_close = 0, n_right = 0;
  for (const uint32_t a : rows) {
    for (uint32_t b = a + 1; b < rows.size(); ++b) {
      const uint64_t key = space.key(a, b);
      if (!space.is_close(key)) continue;
      near[a].push_back(b), near[b].push_back(a);
      if (n_close++ >= pairs.size()) continue;
      const Pair& found = pairs[n_close - 1];
      n_right += found.first == a && found.second == b && found.key == key;
    }
  }
  REQUIRE(n_close > 0);
  CHECK(pairs.size() == n_close);
  CHECK(n_right == n_close);
  for (const Grouping method : {Grouping::kLeader, Grouping::kComponents, Grouping::kButina}) {
    CHECK(find_leaders(space, rows, method) == plain_leaders(near, method));
  }
}

TEST_CASE("pairs and groups of codes match brute force") {
  on_every_level([] {
    for (const auto& [n_bits, n_centres] : {std::pair<size_t, size_t>{50, 300}, {130, 2}}) {
      const BlockStore store = store_of(clustered_codes(600, n_bits, n_centres), n_bits);
      Workers workers(2);
      check_space(*code_space(store, CodeMetric::kHamming, 4, workers));
      check_space(*code_space(store, CodeMetric::kJaccard, 0.06, workers));
    }
  });
}

TEST_CASE("pairs and groups of vectors match brute force") {
  on_every_level([] {
    const auto values = normal_values(200 * 3, 1);
    const VectorStore store(Rows{values.data(), false, nullptr, 200}, 3);
    Workers workers(2);
    check_space(*vector_space(store, VectorMetric::kEuclidean, 0.5, {}, workers));
    check_space(*vector_space(store, VectorMetric::kEuclidean, 3, Sketches{store, 3.01}, workers));
    check_space(*vector_space(store, VectorMetric::kCosine, 0.1, {}, workers));
  });
}

TEST_CASE("concurrent threads find the pairs that searches through the tables do") {
  for (const size_t n_bits : {64, 100}) {
    const size_t n_rows = 50'001, n_words = words_for(n_bits);
    const auto codes = clustered_codes(n_rows, n_bits, 25'000);
    const BlockStore store = store_of(codes, n_bits);
    const Candidates all{nullptr, n_rows};
    Workers workers(3);
    std::vector<std::vector<Hit>> found(n_rows);
    CodeSearch(store, all, codes.data(), n_rows, CodeMetric::kHamming, SIZE_MAX)
        .run({n_rows, 2}, workers, [&](size_t query, auto&& hits) { found[query] = hits; });
    REQUIRE(store.shortcuts().tables.built != nullptr);

    const Probes some =
        code_probes(&codes[(n_rows - 40) * n_words], 40, n_bits, CodeMetric::kHamming);
    const auto scanned =
        collect(block_scanner(store, nullptr, some), {n_rows, 2}, SIZE_MAX, workers);
    CHECK(std::equal(scanned.begin(), scanned.end(), found.end() - 40));

    const auto space = code_space(store, CodeMetric::kHamming, 2, workers);
    std::vector<std::vector<Hit>> joined(n_rows);
    for (uint32_t row = 0; row < n_rows; ++row) joined[row].push_back({0, row});
    for (const auto& [a, b, key] : close_pairs(*space, first_rows(n_rows), SIZE_MAX)) {
      joined[a].push_back({uint32_t(key), b}), joined[b].push_back({uint32_t(key), a});
    }
    for (auto& hits : joined) std::sort(hits.begin(), hits.end());
    CHECK(joined == found);
  }
}

TEST_CASE("no tables are built that would take too much memory") {
  const auto codes = random_codes(50'000, 64, 1);
  const BlockStore store = store_of(codes, 64);
  const Candidates all{nullptr, codes.size()};
  Workers workers(1);
  for (const size_t max_bytes : {100'000, 10'000'000}) {
    CodeSearch(store, all, codes.data(), 8000, CodeMetric::kHamming, max_bytes)
        .run({1, 0}, workers, [](size_t, auto&&) {});
    CHECK(bool(store.shortcuts().tables.built) == (max_bytes > 100'000));
  }
}

TEST_CASE("a Jaccard key gives back its fraction") {
  std::mt19937 random(1);
  size_t n_wrong = 0;
  for (uint32_t i = 0; i < 3000; ++i) {
    const uint32_t either = i % 2 ? kMaxBits - i / 8 : 1 + random() % 300;
    const uint32_t differing = i % 3 ? random() % (either + 1) : either - i % 2;
    const double similarity = double(either - differing) / either;
    const uint32_t key = jaccard_key(differing, either);
    const double distance = jaccard_distance(key);
    n_wrong += 1 - distance < similarity || distance > 1 - similarity ||
               distance < 1 - similarity - 1e-15 || jaccard_limit(1 - similarity, either) != key;
  }
  CHECK(n_wrong == 0);
}

}  // namespace
}  // namespace hashldl
