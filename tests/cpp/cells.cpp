#include <cmath>
#include <numeric>

#include "search/cell_search.hpp"
#include "support.hpp"

namespace hashldl {
namespace {

// Rows that their codes rebuild exactly, in cells of which every other is remote.
struct Example {
  static constexpr size_t kRows = 1500, kFeatures = 19, kCells = 37;

  explicit Example(size_t n_bits) : values(kRows * kFeatures) {
    auto centres = normal_values(kCells * kFeatures, 1);
    auto components = normal_values(n_bits * kFeatures, 2);
    for (float& value : components) value /= std::sqrt(float(n_bits));
    bool is_remote[kCells];
    for (size_t c = 0; c < kCells; ++c) is_remote[c] = c % 2;
    auto codes = random_codes(kRows, n_bits, 3);
    std::vector<uint32_t> cells(kRows);
    std::vector<RowTerms> terms(kRows);
    for (size_t row = 0; row < kRows; ++row) {
      const uint32_t cell = cells[row] = uint32_t(row * row % kCells);  // Some stay empty.
      const float scale = 0.1f * float(1 + row % 3);
      terms[row] = {0, scale, 0};
      for (size_t j = 0; j < kFeatures; ++j) {
        float offset = 0;
        for (size_t bit = 0; bit < n_bits; ++bit) {
          const float sign = bit_of(&codes[row * words_for(n_bits)], bit) ? 1 : -1;
          offset += scale * sign * components[bit * kFeatures + j];
        }
        const float centre = centres[cell * kFeatures + j];
        values[row * kFeatures + j] = centre + offset;
        terms[row].bias += offset * (offset + (is_remote[cell] ? 0 : 2 * centre));
      }
    }
    const auto model = std::make_shared<CellModel>(std::vector<double>(kFeatures), 1, centres,
                                                   components, is_remote, false);
    const std::vector<float> zeros(kRows);
    Workers workers(2);
    Cells filled(model, std::vector<uint32_t>(kCells), zeros.data(), nullptr, 0);
    // The last rows stay out of the cells.
    for (size_t first = 0; first < 1490; first += 149) {
      filled = filled.appended({std::span(cells).subspan(first, 149),
                                &codes[first * words_for(n_bits)], &terms[first], zeros.data()},
                               workers);
    }
    index.vectors = VectorStore({values.data(), false, nullptr, kRows}, kFeatures);
    index.cells = std::make_shared<Cells>(filled);
  }

  std::vector<float> values;
  Contents index{{kRows, nullptr, kRows, [] {}}};
};

TEST_CASE("concurrent: cells give the exact neighbours, and estimates near their distances") {
  for (const size_t n_bits : {17, 130}) {
    CAPTURE(n_bits);
    on_every_level([&] {
      const Example example(n_bits);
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
        CHECK(worst < 0.15);
      }
    });
  }
}

}  // namespace
}  // namespace hashldl
