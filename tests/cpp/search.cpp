#include <bit>
#include <future>
#include <mutex>
#include <numeric>

#include "kernels/codes/jaccard.hpp"
#include "search/averaging.hpp"
#include "search/code_probes.hpp"
#include "support.hpp"

namespace hashldl {
namespace {

uint32_t distance(const uint64_t* a, const uint64_t* b, size_t n_bits, CodeMetric metric) {
  uint32_t differing = 0, either = 0;
  for (size_t w = 0; w < words_for(n_bits); ++w) {
    differing += std::popcount((a[w] ^ b[w]) & low_bits(n_bits - 64 * w));
    either += std::popcount((a[w] | b[w]) & low_bits(n_bits - 64 * w));
  }
  if (metric == CodeMetric::kHamming) return differing;
  return jaccard_key(differing, either);
}

std::vector<Hit> brute_force(const uint64_t* base, size_t n_rows, const uint64_t* query,
                             size_t n_bits, CodeMetric metric, const uint64_t* mask, size_t k) {
  std::vector<Hit> hits;
  for (uint32_t row = 0; row < n_rows; ++row) {
    if (mask && !bit_of(mask, row)) continue;
    hits.push_back({distance(base + row * words_for(n_bits), query, n_bits, metric), row});
  }
  return nearest(hits, k);
}

std::vector<uint64_t> random_mask(size_t n_rows) {
  auto mask = random_codes(ceil_div(n_rows, kBlockRows), kBlockRows, 9);
  for (size_t w = 0; w < mask.size(); ++w) mask[w] &= low_bits(n_rows - std::min(n_rows, 64 * w));
  return mask;
}

BlockStore added_in_steps(const std::vector<uint64_t>& codes, size_t n_bits, size_t step) {
  Workers workers(2);
  BlockStore store(n_bits);
  const size_t n_words = words_for(n_bits), n_rows = codes.size() / n_words;
  for (size_t row = 0; row < n_rows; row += step) {
    store = store.appended(&codes[row * n_words], std::min(step, n_rows - row), workers);
  }
  return store;
}

TEST_CASE("top-k matches brute force, with and without a filter") {
  on_every_level([] {
    for (size_t n_bits : {1, 9, 43, 64, 65, 160, 257, 1024, 5000}) {
      for (CodeMetric metric : {CodeMetric::kHamming, CodeMetric::kJaccard}) {
        CAPTURE(n_bits);
        const size_t n_rows = n_bits > 300 ? 1100 : 7001, n_queries = 150;
        const auto base = random_codes(n_rows, n_bits, 1),
                   codes = random_codes(n_queries, n_bits, 2);
        const auto mask = random_mask(n_rows);
        const BlockStore store = added_in_steps(base, n_bits, 333);
        for (const uint64_t* filter : {static_cast<const uint64_t*>(nullptr), mask.data()}) {
          const size_t k = filter ? 5 : 700, count = filter ? n_queries : 5;
          const auto found =
              search(store, filter, code_probes(codes.data(), count, n_bits, metric), k, 1);
          for (size_t query = 0; query < 5; ++query) {
            const uint64_t* code = &codes[query * words_for(n_bits)];
            CHECK(found[query] ==
                  brute_force(base.data(), n_rows, code, n_bits, metric, filter, k));
          }
        }
      }
    }
  });
}

TEST_CASE("codes read back after filtering") {
  on_every_level([] {
    const size_t n_rows = 3000, n_bits = 128;
    const auto base = random_codes(n_rows, n_bits, 1), mask = random_mask(n_rows);
    std::vector<uint64_t> expected;
    for (size_t row = 0; row < n_rows; ++row) {
      if (bit_of(mask.data(), row))
        expected.insert(expected.end(), &base[2 * row], &base[2 * row] + 2);
    }
    Workers workers(1);
    const BlockStore kept = added_in_steps(base, n_bits, 1000).filtered(mask.data(), workers);
    std::vector<uint32_t> rows(kept.n_rows());
    std::iota(rows.begin(), rows.end(), 0);
    std::vector<uint64_t> read(2 * rows.size());
    kept.read(rows, workers, read.data());
    CHECK(read == expected);
  });
}

TEST_CASE("tied groups share the remaining weight") {
  on_every_level([] {
    const std::vector<uint64_t> distinct{0b000, 0b001, 0b010, 0b111}, codes{0, 1, 2, 1, 7, 1, 7};
    const double values[] = {8, 1, 9, 2, 500, 0, 500};
    const size_t ks[] = {1, 3};
    Workers workers(1);
    const auto groups = std::make_shared<Groups>(codes.data(), codes.size(), 1, workers);
    double means[2];
    Averager(groups, unowned<double>(values), 1)
        .average_nearest(added_in_steps(distinct, 3, 4), nullptr, codes.data(), 1, ks, nullptr,
                         workers, means);
    CHECK(means[0] == 8);
    CHECK(means[1] == doctest::Approx((8 + (3 + 9) * 2 / 4.0) / 3));
  });
}

TEST_CASE("concurrent: boxed codes find the rows that a scan does") {
  // Runs of ones, whose ends are two dimensions. The last rows lie beyond the boxes.
  std::vector<uint64_t> codes;
  for (size_t i = 0; i < 64 * 64 + 100; ++i)
    codes.insert(codes.end(), {low_bits(i * 37 % 64), low_bits(i / 64 % 64)});
  const std::vector<uint32_t> weights(codes.size() / 2, 1);
  on_every_level([&] {
    Workers workers(2);
    const BlockStore store = BlockStore(128).appended(codes.data(), weights.size(), workers);
    const BoxedCodes boxes(store, workers);
    CHECK(boxes.share_scanned(5) < 0.6);
    const SelectionRule<uint32_t> rule{.k = 30, .weights = weights.data()};
    const auto into = [](std::vector<std::vector<Hit>>& found) {
      return [&](size_t query, std::vector<Hit>&& hits) {
        std::erase_if(hits, [last = hits[29]](Hit hit) { return hit.distance > last.distance; });
        found[query] = hits;
      };
    };
    std::vector<std::vector<Hit>> boxed(300), scanned(300);
    boxes.search(store, codes.data(), 300, rule, workers, into(boxed));
    const Probes probes = code_probes(codes.data(), 300, 128, CodeMetric::kHamming);
    search(block_scanner(store, nullptr, probes), rule, workers, into(scanned));
    CHECK(boxed == scanned);
  });
}

template <class Key>
void check_selection(size_t k, Key spread) {
  std::mt19937_64 random(k);
  std::vector<Ranked<Key>> hits(3000);
  for (uint32_t row = 0; row < hits.size(); ++row) hits[row] = {Key(random() % 40 * spread), row};
  auto expected = hits;
  std::sort(expected.begin(), expected.end());
  expected.resize(k);
  std::shuffle(hits.begin(), hits.end(), random);
  Selection<Key> offered({k}), added({k});
  for (const auto& hit : hits) {
    offered.offer(hit);
    const auto limit = added.limit(hit.row);
    if (limit && hit.distance <= *limit) added.add({&hit, 1});
  }
  CHECK(offered.finish() == expected);
  CHECK(added.finish() == expected);
}

TEST_CASE("the earliest rows win a tie, in whatever order they arrive") {
  for (size_t k : {1, 10, 49, 1000}) {
    check_selection<uint32_t>(k, 1);
    check_selection<uint32_t>(k, 99'991);
    check_selection<uint64_t>(k, uint64_t{1} << 57);
  }
}

TEST_CASE("concurrent: a radius search is refused just past its limit") {
  const std::vector<uint64_t> codes(2000);
  const BlockStore store = added_in_steps(codes, 64, 2000);
  const Probes probes = code_probes(codes.data(), 500, 64, CodeMetric::kHamming);
  const auto scanner = block_scanner(store, nullptr, probes);
  Workers workers(2);
  CHECK_THROWS_WITH(collect(scanner, {kMaxRows, 0}, 999'999, workers),
                    doctest::Contains("over 999,999 results"));
  CHECK(collect(scanner, {kMaxRows, 0}, 1'000'000, workers)[499].size() == 2000);
}

TEST_CASE("concurrent: threads over queries or the base change nothing") {
  const auto base = random_codes(200'000, 64, 1), codes = random_codes(300, 64, 2);
  const BlockStore store = added_in_steps(base, 64, 200'000);
  for (size_t count : {100, 300}) {
    const Probes queries = code_probes(codes.data(), count, 64, CodeMetric::kHamming);
    CHECK(search(store, nullptr, queries, 4, 3) == search(store, nullptr, queries, 4, 1));
  }
}

TEST_CASE("concurrent: four threads search while one adds") {
  const size_t n_rows = 30'000, step = 300;
  const auto base = random_codes(n_rows, 64, 1);
  std::mutex mutex;  // Guards only the handing over of stores, as the GIL does.
  BlockStore latest(64);
  const auto snapshot = [&] {
    const std::lock_guard lock(mutex);
    return latest;
  };
  const auto searcher = [&](uint64_t query) {
    bool exact = true;
    for (size_t seen = 0; seen < n_rows;) {
      const BlockStore store = snapshot();
      seen = store.n_rows();
      exact &= search(store, nullptr, code_probes(&query, 1, 64, CodeMetric::kHamming), 9, 1)[0] ==
               brute_force(base.data(), seen, &query, 64, CodeMetric::kHamming, nullptr, 9);
    }
    return exact;
  };
  std::vector<std::future<bool>> searchers;
  for (int i = 0; i < 4; ++i)
    searchers.push_back(std::async(std::launch::async, searcher, base[i]));
  Workers workers(1);
  for (size_t row = 0; row < n_rows; row += step) {
    const BlockStore grown = snapshot().appended(&base[row], step, workers);
    const std::lock_guard lock(mutex);
    latest = grown;
  }
  for (auto& each : searchers) CHECK(each.get());
}

TEST_CASE("concurrent: tasks take turns in order, and none waits for one that failed") {
  Workers workers(3);
  Turns turns(workers);
  std::vector<size_t> order;
  const auto task = [&](size_t index, size_t) {
    if (index % 3 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (index == 6) throw std::domain_error("failed");
    turns.take(index, [&] { order.push_back(index); });
  };
  CHECK_THROWS_AS(workers.run(100, 3, task), std::domain_error);
  CHECK(order.size() >= 4);
  for (size_t i = 0; i < order.size(); ++i) CHECK(order[i] == i);
}

TEST_CASE("concurrent: a failing task stops the others and is rethrown") {
  Workers workers(3);
  const auto task = [&](size_t index, size_t) {
    if (index == 2) throw std::domain_error("failed");
    for (;;) workers.check_cancelled();
  };
  CHECK_THROWS_AS(workers.run(100, 3, task), std::domain_error);
}

}  // namespace
}  // namespace hashldl
