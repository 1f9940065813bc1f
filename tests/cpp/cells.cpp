#include <cmath>
#include <numeric>

#include "index/cell_encoder.hpp"
#include "search/cell_search.hpp"
#include "support.hpp"

namespace hashldl {
namespace {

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
        std::make_shared<Centres>(std::vector<double>(kFeatures), 1, centres,
                                  std::vector<float>(kNear, 1.1f)),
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
              *index.cells, rows, exact, 5, {20, 1e-6, budget, INFINITY, depth}, workers,
              [&](size_t query, auto&& hits) { found[query] = hits; }, nullptr);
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

TEST_CASE("vectors are compared with rounded and remote centres, alone as in a batch") {
  constexpr size_t kFeatures = 21, kCells = 700, kNear = 650, kVectors = 11;
  const auto values = normal_values(kCells * kFeatures, 1);
  const auto vectors = normal_values(kVectors * kFeatures, 2);
  const Centres centres(std::vector<double>(kFeatures), 1, values, std::vector<float>(kNear, 1.5f));
  on_every_level([&] {
    CentreComparer batch(centres, kVectors), alone(centres, 1);
    for (size_t i = 0; i < kVectors; ++i)
      std::copy_n(&vectors[i * kFeatures], kFeatures, batch.vector(i));
    batch.compare(kVectors, false);
    for (size_t i = 0; i < kVectors; ++i) {
      const float *vector = batch.vector(i), *found = batch.results(i);
      std::copy_n(vector, kFeatures, alone.vector(0));
      alone.compare(1, false);
      CHECK(std::equal(found, found + centres.stride, alone.results(0)));

      const float square = std::inner_product(vector, vector + kFeatures, vector, 0.0f);
      float worst = 0;
      for (size_t cell = 0; cell < kCells; ++cell) {
        float distance = 0;
        for (size_t j = 0; j < kFeatures; ++j)
          distance += std::pow(vector[j] - centres[cell][j], 2);
        const float error = std::abs(centres.unstretched(cell, found[cell], square) - distance);
        worst = std::max(worst, error / (cell < kNear ? 0.4f : 1e-4f));
      }
      CHECK(worst < 1);

      const RankingKernels& kernels = ranking_kernels();
      CHECK(kernels.least(found, centres.stride) ==
            std::min_element(found, found + kCells) - found);
      for (const size_t count : {1, 30, 699}) {
        std::vector<Hit> hits(centres.stride);
        hits.resize(kernels.lowest(found, centres.stride, count, hits.data()));
        REQUIRE(hits.size() >= count);
        const float last = found[std::max_element(hits.begin(), hits.end())->row];
        CHECK(std::count_if(found, found + kCells, [=](float x) { return x <= last; }) ==
              hits.size());
      }
    }
  });
}

}  // namespace
}  // namespace hashldl
