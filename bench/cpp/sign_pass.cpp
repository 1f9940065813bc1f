// The sign pass beside the CPU's rate of multiply-adds.
#include "train/sign_pass.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "limits.hpp"

namespace hashldl {
namespace {

constexpr size_t kRows = 50'000, kFeatures = 200, kBits = 128;

std::vector<float> normal_values(size_t count, uint32_t seed) {
  std::vector<float> values(count);
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (float& value : values) value = normal(random);
  return values;
}

// Alternates between two sets of weights. Their angle is the share of the bits that flip.
void sign_pass(benchmark::State& state) {
  const Level level = use_level(state);
  const auto features = normal_values(kRows * kFeatures, 0);
  const std::vector<double> mean(kFeatures, 0), scale(kFeatures, 1);
  const Rows rows{features.data(), false, nullptr, kRows};
  const Expansion expansion{kFeatures, mean.data(), scale.data(), 0, nullptr};

  const size_t width = expanded_width(expansion);
  const float angle = 3.14159265f * float(state.range(1)) / 100;
  auto first = normal_values(width * kBits, 1), second = normal_values(width * kBits, 2);
  for (size_t i = 0; i < first.size(); ++i) {
    second[i] = std::cos(angle) * first[i] + std::sin(angle) * second[i];
  }
  const Weights weights[] = {{first.data(), width, kBits}, {second.data(), width, kBits}};

  Workers workers(1);
  std::vector<uint64_t> codes(kRows * words_for(kBits));
  std::vector<double> sums(kBits * width);
  encode(rows, expansion, weights[0], workers, codes.data());
  size_t turn = 0;
  const double seconds = time_iterations(state, [&] {
    update_signs(rows, expansion, weights[++turn % 2], workers, codes.data(), sums.data());
  });
  const double instructions = double(kRows * width * kBits) / (level.register_bits / 32);
  state.counters["ns_per_row"] = seconds * 1e9 / kRows;
  state.counters["share_of_multiply_limit"] = instructions / level.multiplies_per_second / seconds;
}

BENCHMARK(sign_pass)
    ->ArgNames({"level", "percent_flipped"})
    ->ArgsProduct({all_levels(), {0, 10, 50}})
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace hashldl
