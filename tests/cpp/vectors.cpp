#include <cmath>
#include <future>
#include <numeric>

#include "index/contents.hpp"
#include "search/weight_probes.hpp"
#include "support.hpp"
#include "train/best_signs.hpp"

namespace hashldl {
namespace {

TEST_CASE("the weighted scan selects exactly, by scores near the true ones") {
  for (size_t n_bits : {1, 12, 56, 59, 130}) {
    CAPTURE(n_bits);
    const size_t n_rows = 2500, record_bits = 8 * ceil_div(n_bits + 5, 8);
    const auto records = random_codes(n_rows, record_bits, 1);
    auto weights = normal_values(n_bits, 2), biases = normal_values(256, 3);
    weights[0] *= 8;  // Heavy enough for a coarse term.
    std::sort(biases.begin(), biases.end());
    const auto true_score = [&](size_t row) {
      const uint64_t* record = &records[row * words_for(record_bits)];
      double score = biases[reinterpret_cast<const uint8_t*>(record)[record_bits / 8 - 1]];
      for (size_t j = 0; j < n_bits; ++j) score += bit_of(record, j) ? weights[j] : -weights[j];
      return score;
    };

    std::vector<Neighbour> on_first_level;
    on_every_level([&] {
      Workers workers(1);
      const auto store =
          BlockStore(record_bits, Arrangement::kBytes).appended(records.data(), n_rows, workers);
      const WeightQueries queries(weights.data(), 1, n_bits, std::span<const float, 256>(biases),
                                  biases[200], false);
      const auto best = [&](size_t k) {
        std::vector<Neighbour> found;
        queries.search(store, nullptr, k, workers, [&](size_t, auto&& hits) { found = hits; });
        return found;
      };
      const auto all = best(n_rows);
      double worst = 0;
      for (size_t i = 0; i < n_rows; ++i)
        worst = std::max(worst, std::abs(distance_of(all[i].distance) - true_score(all[i].row)));
      CHECK(worst < 0.1 * std::sqrt(n_bits));
      CHECK(best(20) == std::vector(all.begin(), all.begin() + 20));
      if (on_first_level.empty()) on_first_level = all;
      CHECK(all == on_first_level);
    });
  }
}

TEST_CASE("an index keeps each type of vector, with its id, through removal") {
  const std::vector<uint8_t> bytes{3, 4, 9, 9, 0, 1};
  const std::vector<uint16_t> halves{0xC000, 0};  // -2 and 0.
  const std::vector<float> floats{0, 3};
  const int64_t ids[] = {50, 7, 10, 20, 30};
  const double query[] = {0, 0};
  on_every_level([&] {
    Workers workers(1);
    Contents index{{0, nullptr, 0, [] {}}, {}, VectorStore(2)};
    const auto add = [&](const void* values, Element element, size_t count, bool copy) {
      const RowIds::Ids own(ids + index.ids.n_rows(), count);
      index = index.added({own, false, nullptr, {unowned<char>(values), element, count}, copy},
                          workers);
    };
    add(bytes.data(), Element::kUint8, 3, true);
    add(halves.data(), Element::kFloat16, 1, false);
    add(floats.data(), Element::kFloat32, 1, true);
    const Contents rest = index.without({ids + 1, 1});
    for (const Contents& each : {rest, rest.compacted(workers)}) {
      const VectorStore asked({query, true, nullptr, 1}, 2);
      const VectorQueries exact(*each.vectors, asked, VectorMetric::kEuclidean);
      const auto nearest = found_by(exact.scanner(each.ids.present(), 4), 9, 1)[0];
      std::vector<std::pair<double, int64_t>> found;
      std::vector<Hit> candidates;
      for (const auto [key, row] : nearest) {
        found.emplace_back(distance_of(key), each.ids.id_of(row));
        candidates.insert(candidates.begin(), {0, row});
      }
      CHECK(found == decltype(found){{1, 10}, {4, 20}, {9, 30}, {25, 50}});
      Selection<uint64_t> reranked({9});
      exact.rerank(query, candidates, workers, [&](Neighbour hit) { reranked.offer(hit); });
      CHECK(reranked.finish() == nearest);
    }
  });
}

TEST_CASE("concurrent: vectors are searched while more are added to the same segment") {
  const size_t n_rows = 4000, width = 9;
  const auto values = normal_values(n_rows * width, 1);
  const VectorStore asked({values.data(), false, nullptr, 5}, width);
  VectorStore store(width);
  std::vector<std::future<bool>> searches;
  for (size_t row = 0; row < n_rows; row += 10) {
    store = store.appended({unowned<char>(&values[row * width]), Element::kFloat32, 10}, true);
    if (row % 400) continue;
    searches.push_back(std::async(std::launch::async, [&asked, store] {
      const VectorQueries exact(store, asked, VectorMetric::kEuclidean);
      return found_by(exact.scanner(nullptr, store.n_rows()), 1, 1)[4][0] ==
             Neighbour{key_of(0), 4};
    }));
  }
  for (auto& each : searches) CHECK(each.get());
  CHECK(store.segments().size() < 80);
}

TEST_CASE("concurrent: the sign search recovers the signs behind its targets") {
  const size_t n_rows = 200, n_bits = 50, n_features = 120;
  const auto components = normal_values(n_bits * n_features, 1);
  const auto codes = random_codes(n_rows, n_bits, 2);
  std::vector<float> couplings(n_bits * n_bits), targets(n_rows * n_bits);
  for (size_t i = 0; i < couplings.size(); ++i) {
    const float *a = &components[i / n_bits * n_features],
                *b = &components[i % n_bits * n_features];
    couplings[i] = std::inner_product(a, a + n_features, b, 0.0f);
    for (size_t row = 0; row < n_rows; ++row) {
      targets[row * n_bits + i / n_bits] +=
          bit_of(&codes[row], i % n_bits) ? couplings[i] : -couplings[i];
    }
  }
  on_every_level([&] {
    Workers workers(2);
    std::vector<float> values(targets.size());
    SignSearch(couplings.data(), n_bits)
        .best_signs(targets.data(), n_rows, {16, 50}, workers, values.data());
    size_t wrong = 0;
    for (size_t i = 0; i < values.size(); ++i)
      wrong += (values[i] > 0) != bit_of(&codes[i / n_bits], i % n_bits);
    CHECK(wrong == 0);
  });
}

}  // namespace
}  // namespace hashldl
