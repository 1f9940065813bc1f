#include "search/weight_probes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/buffer.hpp"
#include "kernels/vectors/lookups.hpp"

namespace hashldl {
namespace {

// Rounding may add half a step for each bit.
constexpr float kFineSteps = 255 - kGroupBits / 2;
constexpr float kCoarseSteps = (255 << kCoarseShift) - kGroupBits / 2;
// A rough query does without coarse terms unless a group outweighs the mean this many times.
constexpr float kRoughness = 4;

// A few heavy groups get a coarse term as well, so that they do not set the step for all.
size_t max_coarse_terms(size_t n_groups) { return 1 + n_groups / 16; }

uint16_t whole_short(double value) { return uint16_t(std::fmin(std::fmax(value, 0), 65535)); }

uint32_t steps_in(float weight, float per_step) {
  return uint32_t(std::abs(weight) * per_step + 0.5f);
}

float step_for(const float* weights, size_t n_bits, bool rough) {
  const size_t n_groups = ceil_div(n_bits, kGroupBits), n_heavy = max_coarse_terms(n_groups);
  std::vector<float> loads(n_groups + 1);
  for (size_t first = 0; first < n_bits; first += kGroupBits) {
    loads[first / kGroupBits] =
        std::accumulate(weights + first, weights + std::min(first + kGroupBits, n_bits), 0.0f,
                        [](float load, float weight) { return load + std::abs(weight); });
  }
  const float total = std::accumulate(loads.begin(), loads.end(), 0.0f);
  if (!(total < 1e37f))
    throw std::invalid_argument("a query is too far outside the training range");
  std::partial_sort(loads.begin(), loads.begin() + n_heavy + 1, loads.end(), std::greater{});
  const float load =
      rough && loads[0] < kRoughness * total / float(n_groups) ? loads[0] : loads[n_heavy];
  const float step = std::max(
      {load / kFineSteps, loads[0] / kCoarseSteps, total / float(65535 - n_bits / 2), 1e-30f});
  // With 8 significant bits, a step times a 16-bit sum is exact, whether or not a CPU fuses it.
  return std::bit_cast<float>((std::bit_cast<uint32_t>(step) + 0x10100) & 0xFFFF0000);
}

// The last levels are for rare outliers, so 16 bits need not reach them.
Biases with_bounds(std::span<const float, 256> levels, float usual) {
  Biases biases;
  std::copy(levels.begin(), levels.end(), biases.exact);
  biases.lowest = levels[0];
  biases.unit = std::max(1e-30f, (usual - levels[0]) / 60000);
  for (size_t i = 0; i < 256; ++i) {
    biases.bounds[i] = whole_short((double(levels[i]) - levels[0]) / biases.unit);
  }
  return biases;
}

}  // namespace

class WeightQueries::WeightProbe final : public Probe {
 public:
  WeightProbe(const float* weights, size_t n_bits, float step, const Biases& biases) {
    const size_t n_groups = ceil_div(n_bits, kGroupBits), n_spare = max_coarse_terms(n_groups);
    groups_.resize(n_spare + n_groups);
    tables_ = allocate<uint8_t>(groups_.size() * kTermTableBytes);
    size_t first = n_spare;
    for (uint32_t group = 0; group < n_groups; ++group, weights += kGroupBits) {
      uint32_t steps[kGroupBits] = {}, load = 0;
      unsigned costly = 0;
      for (size_t i = 0; i < std::min(kGroupBits, n_bits - group * kGroupBits); ++i) {
        load += steps[i] = steps_in(weights[i], 1 / step);
        costly |= unsigned(weights[i] > 0) << i;
      }
      const auto add_term = [&](size_t term, int shift, uint32_t mask) {
        uint8_t costs[kGroupBits];
        for (size_t i = 0; i < kGroupBits; ++i) costs[i] = uint8_t(steps[i] >> shift & mask);
        groups_[term] = group;
        kernels_.fill_tables(costs, costly, &tables_[term * kTermTableBytes]);
      };
      const bool heavy = load > 255;
      if (heavy) add_term(--first, kCoarseShift, 255);
      add_term(n_spare + group, 0, heavy ? (1 << kCoarseShift) - 1 : 255);
    }
    query_ = {&groups_[first],
              &tables_[first * kTermTableBytes],
              uint32_t(n_spare - first),
              uint32_t(groups_.size() - first),
              2 * step,
              kNoLimit,
              &biases,
              whole_short(65536.0 * biases.unit / (2 * step)),
              65535};
  }

  size_t scan(const BlockRun& run, uint32_t limit, HitSink& sink) override {
    if (limit != limit_) set_limit(limit);
    return kernels_.scan(query_, run, sink);
  }

 private:
  void set_limit(uint32_t limit) {
    limit_ = limit;
    query_.limit = limit == UINT32_MAX ? kNoLimit : std::bit_cast<float>(float_bits(limit));
    // The margin covers the rounding of a distance to float32.
    const double margin = 1e-6 * std::abs(query_.limit) + query_.step;
    query_.sum_limit = whole_short((margin + query_.limit - query_.biases->lowest) / query_.step);
  }

  uint32_t limit_ = UINT32_MAX;
  const LookupKernels& kernels_ = lookup_kernels();
  std::vector<uint32_t> groups_;
  std::shared_ptr<uint8_t[]> tables_;
  LookupQuery query_;
};

WeightQueries::WeightQueries(const float* weights, size_t n_queries, size_t n_bits,
                             std::span<const float, 256> biases, float usual_bias, bool rough)
    : weights_(weights),
      n_queries_(n_queries),
      n_bits_(n_bits),
      biases_(with_bounds(biases, usual_bias)),
      rough_(rough) {}

Probes WeightQueries::probes(size_t n_bytes) const {
  const auto prepare = [this](size_t query) {
    const float* weights = weights_ + query * n_bits_;
    return std::make_unique<WeightProbe>(weights, n_bits_, step_for(weights, n_bits_, rough_),
                                         biases_);
  };
  const auto unpack = [this, n_bytes](const uint64_t* block, uint64_t* unpacked) {
    lookup_kernels().unpack(block, n_bits_, n_bytes, biases_, unpacked);
  };
  const double per_bit = simd_level() == SimdLevel::kAvx512 ? 0.35 : 0.9;
  return {n_queries_,
          prepare,
          per_bit * double(n_bits_ + 40),
          false,
          {lookup_kernels().unpacked_words(n_bits_), unpack}};
}

void WeightQueries::search(const BlockStore& store, const uint64_t* mask, size_t k,
                           Workers& workers, const Deliver<uint64_t>& deliver) const {
  const auto rescore = [&](size_t query, std::vector<Hit>&& hits) {
    const float* weights = weights_ + query * n_bits_;
    const float step = step_for(weights, n_bits_, rough_);
    uint32_t total = 0;
    for (size_t j = 0; j < n_bits_; ++j) total += steps_in(weights[j], 1 / step);
    std::vector<Neighbour> found;
    for (const auto [distance, row] : hits) {
      found.push_back(
          {key_of(std::bit_cast<float>(float_bits(distance)) - double(step) * total), row});
    }
    deliver(query, std::move(found));
  };
  hashldl::search(block_scanner(store, mask, probes(store.n_bits() / 8)), {k}, workers, rescore);
}

void WeightQueries::search(const BlockStore& store, const uint64_t* mask, size_t k, size_t depth,
                           const VectorQueries& exact, Workers& workers,
                           const Deliver<uint64_t>& deliver) const {
  const auto rerank = [&](size_t query, std::vector<Hit>&& hits) {
    std::vector<double> values(exact.base.n_features());
    exact.queries.read(query, values.data());
    Selection<uint64_t> nearest({k});
    exact.rerank(values.data(), hits, workers, [&](Neighbour found) { nearest.offer(found); });
    deliver(query, nearest.finish());
  };
  hashldl::search(block_scanner(store, mask, probes(store.n_bits() / 8)),
                  {.k = depth, .sorted = false}, workers, rerank);
}

}  // namespace hashldl
