// The scan beside its two limits: the CPU's rate of logic instructions, and its rate of reading.
#include <algorithm>
#include <random>

#include "limits.hpp"
#include "search/code_probes.hpp"

namespace hashldl {
namespace {

std::vector<uint64_t> random_codes(size_t count, size_t n_bits, uint64_t seed) {
  std::vector<uint64_t> codes(count * words_for(n_bits));
  std::generate(codes.begin(), codes.end(), std::mt19937_64(seed));
  return codes;
}

// Returns the seconds that one search takes.
double time_search(benchmark::State& state, size_t n_bits, size_t n_rows, size_t n_queries,
                   size_t k) {
  Workers workers(1);
  const BlockStore store =
      BlockStore(n_bits).appended(random_codes(n_rows, n_bits, 0).data(), n_rows, workers);
  const auto codes = random_codes(n_queries, n_bits, 1);
  const Probes probes = code_probes(codes.data(), n_queries, n_bits, CodeMetric::kHamming);
  const double seconds = time_iterations(state, [&] {
    search(block_scanner(store, nullptr, probes), {k}, workers,
           [](size_t, std::vector<Hit>&& hits) { benchmark::DoNotOptimize(hits.data()); });
  });
  state.counters["ns_per_code"] = seconds * 1e9 / double(n_rows * n_queries);
  return seconds;
}

// A random query sums half of the planes, at one full adder each.
void batch(benchmark::State& state) {
  const Level level = use_level(state);
  const size_t n_bits = state.range(1), n_rows = 1'000'000, n_queries = 256;
  const double seconds = time_search(state, n_bits, n_rows, n_queries, state.range(2));
  const double adders = double(n_queries * n_rows * n_bits / 2) / level.register_bits;
  state.counters["share_of_logic_limit"] =
      adders * level.instructions_per_adder / level.logic_per_second / seconds;
}

// The base is far larger than the caches. A share above 1 comes from the planes that are skipped.
void one_query(benchmark::State& state) {
  use_level(state);
  const size_t n_bits = state.range(1), bytes = 256 << 20;
  const double seconds = time_search(state, n_bits, bytes * 8 / n_bits, 1, 10);
  state.counters["share_of_memory_limit"] = double(bytes) / bytes_read_per_second() / seconds;
}

BENCHMARK(batch)
    ->ArgNames({"level", "bits", "k"})
    ->ArgsProduct({all_levels(), {64, 128, 256, 512, 1024}, {10, 1000}})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(one_query)
    ->ArgNames({"level", "bits"})
    ->ArgsProduct({all_levels(), {64, 256, 1024}})
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace hashldl
