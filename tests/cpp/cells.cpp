#include <cmath>
#include <numeric>
#include <set>

#include "index/cell_encoder.hpp"
#include "index/centre_comparer.hpp"
#include "search/cell_search.hpp"
#include "support.hpp"

namespace hashldl {
namespace {

// The first centres stand for the districts.
Districts districts_of(std::span<const float> centres, size_t n_features,
                       std::vector<uint32_t> sizes, size_t n_homes) {
  const size_t count = sizes.size() / 2;
  return {std::make_shared<Centres>(std::vector<double>(n_features), 1,
                                    centres.first(count * n_features),
                                    std::vector<float>(count - 1, 1)),
          sizes, n_homes};
}

// Rows around centres, of which the later ones are remote.
struct Example {
  static constexpr size_t kRows = 1500, kFeatures = 19, kCells = 37, kNear = 20;

  Example(size_t n_bits, size_t n_copies) : values(normal_values(kRows * kFeatures, 3)) {
    auto centres = normal_values(kCells * kFeatures, 1);
    for (size_t i = 0; i < kNear * kFeatures; ++i) centres[i] *= 0.3f;
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t row = i / kFeatures, cell = row * row % kCells;  // Some stay empty.
      values[i] = centres[cell * kFeatures + i % kFeatures] + 0.1f * float(1 + row % 3) * values[i];
    }
    auto components = normal_values(n_bits * kFeatures, 2);
    for (float& value : components) value /= std::sqrt(float(n_bits * kFeatures));
    const auto model = std::make_shared<CellModel>(
        std::make_shared<Centres>(
            std::vector<double>(kFeatures), 1, centres, std::vector<float>(kNear, 1.1f),
            n_copies == 2 ? districts_of(centres, kFeatures, {9, 0, 0, 7, 10, 9, 1, 1}, 4)
                          : Districts{}),
        components, false, n_copies);
    const CellEncoder encoder(model);
    Workers workers(2);
    Cells filled(model, std::vector<uint32_t>(kCells), centres.data(), nullptr, 0);
    // Large and small additions. The last rows stay out of the cells.
    for (const size_t n_rows : {1, 700, 1400, 1403, 1490}) {
      const VectorStore store({values.data(), false, nullptr, n_rows}, kFeatures);
      filled = encoder.appended(filled, store, false, workers);
    }
    index.vectors = VectorStore({values.data(), false, nullptr, kRows}, kFeatures);
    index.cells = std::make_shared<Cells>(filled);
  }

  std::vector<float> values;
  Contents index{{kRows, nullptr, kRows, [] {}}};
};

TEST_CASE("concurrent: cells give the exact neighbours, and estimates near their distances") {
  for (const size_t n_bits : {47, 130}) {
    CAPTURE(n_bits);
    on_every_level([&] {
      const Example example(n_bits, n_bits == 47 ? 2 : 1);
      Workers workers(2);
      const std::vector<int64_t> removed{0, 5, 700, 1495};
      const Contents rest = example.index.without(removed);
      for (const Contents& index : {example.index, rest, rest.compacted(workers)}) {
        const VectorStore queries({&example.values[1430 * Example::kFeatures], false, nullptr, 70},
                                  Example::kFeatures);
        const VectorQueries exact(*index.vectors, queries, VectorMetric::kEuclidean);
        const Candidates rows = index.ids.candidates();
        const auto in_cells = [&](double budget, std::optional<size_t> depth) {
          std::vector<std::vector<Neighbour>> found(queries.n_rows());
          search_cells(
              *index.cells, rows, exact, 5, {20, 0, 10, 1500, 1e-6, budget, INFINITY, depth},
              workers, [&](size_t query, auto&& hits) { found[query] = hits; }, nullptr);
          return found;
        };
        const auto expected = found_by(exact.scanner(rows.mask.get(), rows.count), 5, 1);
        for (const double budget : {0.1, 5.0, 12.0, 1e9}) CHECK(in_cells(budget, {}) == expected);
        const auto estimated = in_cells(1e9, 0);
        double worst = 0;
        for (size_t i = 0; i < expected.size(); ++i) {
          const double error =
              distance_of(estimated[i][4].distance) - distance_of(expected[i][4].distance);
          worst = std::max(worst, std::abs(error));
        }
        CHECK(worst < (n_bits == 47 ? 0.6 : 0.15));
      }
    });
  }
}

TEST_CASE("products of bytes do not overflow where every term is as large as it can be") {
  for (const size_t width : {16, 64, 80, 400}) {
    on_every_level([&] {
      for (const float sign : {1, -1}) {
        const Centres centres(std::vector<double>(width), 1, std::vector<float>(width, sign),
                              std::vector<float>{1});
        CentreComparer comparer(centres, 1);
        std::fill_n(comparer.vector(0), width, 1);
        comparer.compare(std::vector<size_t>(1), true);
        CHECK(comparer.results(0).values[0] == doctest::Approx(sign * double(width)).epsilon(0.02));
      }
    });
  }
}

TEST_CASE("vectors are compared with rounded and remote centres, alone as in a batch") {
  constexpr size_t kFeatures = 21, kCells = 700, kNear = 650, kVectors = 15;
  const auto values = normal_values(kCells * kFeatures, 1);
  const auto vectors = normal_values(kVectors * kFeatures, 2);
  const std::vector<uint32_t> sizes{300, 0, 48, 1, 0, 40, 17, 9, 1, 0, 284, 0};
  for (const Districts& districts : {Districts{}, districts_of(values, kFeatures, sizes, 2)}) {
    on_every_level([&] {
      const Centres centres(std::vector<double>(kFeatures), 1, values,
                            std::vector<float>(kNear, 1.5f), districts);
      CentreComparer batch(centres, kVectors), alone(centres, 1);
      std::vector<size_t> counts;
      for (size_t i = 0; i < kVectors; ++i) {
        std::copy_n(&vectors[i * kFeatures], kFeatures, batch.vector(i));
        counts.push_back(i * i * kCells / (kVectors - 1) / (kVectors - 1));
      }
      batch.compare(counts, false);
      for (size_t i = 0; i < kVectors; ++i) {
        const float* vector = batch.vector(i);
        const CentreResults found = batch.results(i);
        const std::span<const float> results(found.values, found.size);
        std::copy_n(vector, kFeatures, alone.vector(0));
        alone.compare({&counts[i], 1}, false);
        CHECK(
            std::ranges::equal(results, std::span(alone.results(0).values, alone.results(0).size)));
        alone.compare({&counts[0], 1}, false);
        CHECK(
            std::ranges::is_permutation(results.first(found.home_size),
                                        std::span(alone.results(0).values, alone.results(0).size)));

        const float square = std::inner_product(vector, vector + kFeatures, vector, 0.0f);
        float worst = 0;
        std::set<uint32_t> cells;
        for (size_t at = 0; at < found.size; ++at) {
          if (std::isinf(results[at])) continue;
          const uint32_t cell = found.cell(at);
          REQUIRE(cells.insert(cell).second);
          float distance = 0;
          for (size_t j = 0; j < kFeatures; ++j)
            distance += std::pow(vector[j] - centres[cell][j], 2);
          const float error = std::abs(centres.unstretched(cell, results[at], square) - distance);
          worst = std::max(worst, error / (cell < kNear ? 0.4f : 1e-4f));
        }
        CHECK(worst < 1);
        CHECK(cells.size() >= (districts.centres ? counts[i] : kCells));
        CHECK((i > 0 || !districts.centres || cells.size() <= 584));

        CHECK(ranking_kernels().least(found.values, found.size) ==
              std::ranges::min_element(results) - results.begin());
        for (const size_t count : {1, 30, 699}) {
          Scratch<Hit> room;
          const std::span<Hit> hits = found.lowest(count, room);
          REQUIRE(hits.size() >= std::min(count, cells.size()));
          const float last = results[std::max_element(hits.begin(), hits.end())->row];
          CHECK(std::ranges::count_if(results, [=](float x) { return x <= last; }) == hits.size());
        }
      }
    });
  }
}

}  // namespace
}  // namespace hashldl
