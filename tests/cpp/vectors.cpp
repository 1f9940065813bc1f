#include <cmath>
#include <numeric>

#include "search/rerank.hpp"
#include "search/weight_queries.hpp"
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

    std::vector<Hit> on_first_level;
    on_every_level([&] {
      Workers workers(1);
      const auto store =
          BlockStore(record_bits, Arrangement::kBytes).appended(records.data(), n_rows, workers);
      const WeightQueries queries(weights.data(), 1, n_bits, std::span<const float, 256>(biases),
                                  false);
      const auto all = search(store, nullptr, queries.queries(record_bits / 8), {n_rows}, 1)[0];
      std::vector<double> distances(n_rows);
      queries.distances(0, all, distances.data());
      double worst = 0;
      for (size_t i = 0; i < n_rows; ++i)
        worst = std::max(worst, std::abs(distances[i] - true_score(all[i].row)));
      CHECK(worst < 0.1 * std::sqrt(n_bits));
      CHECK(search(store, nullptr, queries.queries(record_bits / 8), {20}, 1)[0] ==
            nearest(all, 20));
      if (on_first_level.empty()) on_first_level = all;
      CHECK(all == on_first_level);
    });
  }
}

TEST_CASE("reranking reads each type of vector") {
  const std::vector<uint8_t> bytes{3, 4, 0, 1};
  const std::vector<uint16_t> halves{0xC000, 0};  // -2 and 0.
  const std::vector<float> floats{0, 3};
  const double query[] = {0, 0};
  const std::vector<Hit> candidates{{0, 0}, {0, 1}, {0, 2}, {0, 3}};
  on_every_level([&] {
    Reranker reranker(2, VectorMetric::kEuclidean);
    reranker.add_segment(bytes.data(), Element::kUint8, 2);
    reranker.add_segment(halves.data(), Element::kFloat16, 1);
    reranker.add_segment(floats.data(), Element::kFloat32, 1);
    Workers workers(1);
    std::vector<double> distances(4);
    std::vector<int64_t> rows(4);
    reranker.rerank(query, candidates, 4, workers, distances.data(), rows.data());
    CHECK(distances == std::vector<double>{1, 2, 3, 5});
    CHECK(rows == std::vector<int64_t>{1, 2, 3, 0});
  });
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
