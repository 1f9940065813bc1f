// The three stages of a search of cells, each beside the limit that binds it.
#include <random>

#include "core/buffer.hpp"
#include "index/cell_model.hpp"
#include "index/centre_comparer.hpp"
#include "limits.hpp"
#include "search/vector_scanner.hpp"

namespace hashldl {
namespace {

std::vector<float> normal_values(size_t count) {
  std::vector<float> values(count);
  std::generate(values.begin(), values.end(),
                [random = std::mt19937(0), normal = std::normal_distribution<float>()]() mutable {
                  return normal(random);
                });
  return values;
}

// Without AVX-512, the products of a register of bytes take two multiply instructions.
void choose_cells(benchmark::State& state) {
  const Level level = use_level(state);
  constexpr size_t kCells = 4096, kQueries = CentreComparer::kMostVectors, kRepeats = 20;
  const size_t n_features = state.range(1);
  const Centres centres(std::vector<double>(n_features), 1, normal_values(kCells * n_features),
                        std::vector<float>(kCells, 1));
  CentreComparer comparer(centres, kQueries);
  std::ranges::copy(normal_values(kQueries * n_features), comparer.vector(0));
  const std::vector<size_t> counts(kQueries);
  Scratch<Hit> hits;
  const double seconds = time_iterations(state, [&] {
    for (size_t i = 0; i < kRepeats * kQueries; ++i) {
      if (i % kQueries == 0) comparer.compare(counts, false);
      comparer.results(i % kQueries).lowest(40, hits);
    }
  });
  const double per_query = seconds / (kRepeats * kQueries);
  const double registers = double(kCells * n_features) / (level.register_bits / 8);
  state.counters["us_per_query"] = per_query * 1e6;
  state.counters["share_of_multiply_limit"] =
      registers * (level.register_bits == 512 ? 1 : 2) / level.multiplies_per_second / per_query;
}

// A batch scans a cell from the cache, where each four bits of a register of rows take at least
// three instructions: to pick them, to look them up and to add. One query scans it from memory.
void scan_cells(benchmark::State& state) {
  const Level level = use_level(state);
  const size_t n_bits = state.range(1), n_pairs = n_bits / kPairBits, size = strip_bytes(n_pairs);
  const bool is_cached = state.range(2);
  constexpr size_t kCellStrips = kMostStrips, kVisits = 8192;
  const size_t n_cells = is_cached ? 1 : kVisits, cell_bytes = kCellStrips * size;
  const auto strips = zeroed<uint8_t>(n_cells * cell_bytes);
  const auto weights = normal_values(count_weights(n_pairs));
  const std::vector<float> zeros(weights.size());
  const auto entries = allocate<uint8_t>(weights.size() * kTableBytesPerWeight);
  const Tables tables =
      cell_kernels().fill_tables(weights.data(), zeros.data(), n_pairs, entries.get());
  const auto cell_of = [&](size_t visit) { return &strips[visit * 2731 % n_cells * cell_bytes]; };
  const double seconds = time_iterations(state, [&] {
    for (size_t visit = 0; visit < kVisits; ++visit) {
      const size_t lines_ahead = is_cached ? 0 : size / kCacheLine;
      const CellQuery query{tables, 0, -1, nullptr, 0, cell_of(visit + 1), lines_ahead};
      Hit hits[(kCellStrips + 1) * kStripRows];
      cell_kernels().scan(query, cell_of(visit), 0, kCellStrips, 0, hits);
    }
  });
  const double n_rows = kVisits * kCellStrips * kStripRows;
  state.counters["ns_per_row"] = seconds * 1e9 / n_rows;
  if (is_cached) {
    const double instructions = 3 * double(n_bits / 4) * n_rows / (level.register_bits / 8);
    state.counters["share_of_logic_limit"] = instructions / level.logic_per_second / seconds;
  } else {
    state.counters["share_of_memory_limit"] =
        double(kVisits * cell_bytes) / bytes_read_per_second() / seconds;
  }
}

// Float16 rows, at random among far more than the caches hold.
void rerank(benchmark::State& state) {
  use_level(state);
  constexpr size_t kRows = 500'000, kDepth = 50, kQueries = 2000;
  const size_t n_features = state.range(1), row_bytes = 2 * n_features;
  const VectorStore base =
      VectorStore(n_features)
          .appended({zeroed<char>(kRows * row_bytes), Element::kFloat16, kRows}, false);
  const VectorQueries exact(base, base, VectorMetric::kEuclidean);
  const std::vector<double> query(n_features);
  std::vector<Hit> rows(kQueries * kDepth);
  std::mt19937 random(0);
  for (Hit& hit : rows) hit.row = uint32_t(random() % kRows);
  Workers workers(1);
  const double seconds = time_iterations(state, [&] {
    for (size_t i = 0; i < kQueries; ++i) {
      exact.rerank(query.data(), std::span(rows).subspan(i * kDepth, kDepth), workers,
                   [](Neighbour found) { benchmark::DoNotOptimize(found); });
    }
  });
  state.counters["ns_per_row"] = seconds * 1e9 / double(rows.size());
  state.counters["share_of_memory_limit"] =
      double(rows.size() * row_bytes) / bytes_read_per_second() / seconds;
}

BENCHMARK(choose_cells)
    ->ArgNames({"level", "features"})
    ->ArgsProduct({all_levels(), {128, 384}})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(scan_cells)
    ->ArgNames({"level", "bits", "cached"})
    ->ArgsProduct({all_levels(), {128, 256}, {1, 0}})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(rerank)
    ->ArgNames({"level", "features"})
    ->ArgsProduct({all_levels(), {128, 384}})
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace hashldl
