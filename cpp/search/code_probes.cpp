#include "search/code_probes.hpp"

#include <algorithm>
#include <bit>

#include "search/jaccard.hpp"

namespace hashldl {
namespace {

class CodeProbe : public Probe {
 protected:
  CodeProbe(const uint64_t* code, size_t n_bits)
      : kernels_(distance_kernels().for_sum_digits(sum_digits_for(n_bits))) {
    const size_t n_words = words_for(n_bits);
    const auto used = [&](size_t w) { return low_bits(n_bits - 64 * w); };
    int32_t n_ones = 0;
    for (size_t w = 0; w < n_words; ++w) n_ones += std::popcount(code[w] & used(w));
    const int32_t length = int32_t(n_bits);
    const bool inverted = 2 * n_ones < length;

    const size_t n_summed = inverted ? n_ones : length - n_ones;
    const uint32_t zero_plane = uint32_t((planes_for(n_bits) - 1) * kPlaneWords);
    offsets_.assign(ceil_div(n_summed, 8) * 8, zero_plane);
    uint32_t* next = offsets_.data();
    for (size_t w = 0; w < n_words; ++w) {
      for (uint64_t bits = (inverted ? code[w] : ~code[w]) & used(w); bits; bits &= bits - 1) {
        *next++ = uint32_t((64 * w + std::countr_zero(bits)) * kPlaneWords);
      }
    }
    query_.offsets = offsets_.data();
    query_.n_offsets = uint32_t(offsets_.size());
    query_.n_bits = length;
    query_.n_count_digits = digits_for(n_bits);
    query_.n_ones = n_ones;
    query_.inverted = inverted;
    const int32_t largest_sum = (1 << sum_digits_for(n_bits)) - 1;
    query_.origin = inverted ? n_ones + length - largest_sum : n_ones - length;
  }

  CodeKernels kernels_;
  CodeQuery query_{};

 private:
  std::vector<uint32_t> offsets_;
};

class HammingProbe final : public CodeProbe {
 public:
  HammingProbe(const uint64_t* code, size_t n_bits) : CodeProbe(code, n_bits) {}

  size_t scan(const BlockRun& run, uint32_t limit, HitSink& sink) override {
    query_.max_hamming = limit;
    return kernels_.hamming(query_, run, sink);
  }

  uint32_t kth_distance(std::span<const SampledBlock> blocks, size_t k) const override {
    return kernels_.kth(query_, blocks.data(), blocks.size(), k);
  }
};

class JaccardProbe final : public CodeProbe {
 public:
  JaccardProbe(const uint64_t* code, size_t n_bits) : CodeProbe(code, n_bits) {}

  size_t scan(const BlockRun& run, uint32_t limit, HitSink& sink) override {
    if (limit != limit_) set_limit(limit);
    return kernels_.jaccard(query_, run, sink);
  }

 private:
  void set_limit(uint32_t limit) {
    limit_ = limit;
    const auto [p, r] = greatest_fraction(query_.n_bits, [&](Fraction distance) {
      // As jaccard_key() <= limit, without dividing.
      const uint64_t scaled = uint64_t{distance.numerator} << 32;
      return limit >= kDisjointKey || scaled < (limit + uint64_t{1}) * distance.denominator;
    });
    query_.max_jaccard_numerator = p;
    query_.max_jaccard_denominator = r;
    // The union has at most n_ones + h bits, which bounds the Hamming distance h.
    query_.max_hamming = p == r ? query_.n_bits : uint32_t(uint64_t{p} * query_.n_ones / (r - p));
  }

  int64_t limit_ = -1;
};

}  // namespace

uint32_t code_limit(double radius, CodeMetric metric, size_t n_bits) {
  if (metric == CodeMetric::kJaccard) return jaccard_limit(radius, n_bits);
  return uint32_t(std::min(radius, double(n_bits)));
}

double block_nanoseconds(size_t n_bits, CodeMetric metric) {
  const double per_bit = simd_level() == SimdLevel::kAvx512 ? 0.12 : 0.45;
  return per_bit * double(n_bits + (metric == CodeMetric::kJaccard ? 600 : 24));
}

Probes code_probes(const uint64_t* codes, size_t n_codes, size_t n_bits, CodeMetric metric) {
  const auto prepare = [=](size_t query) -> std::unique_ptr<Probe> {
    const uint64_t* code = codes + query * words_for(n_bits);
    if (metric == CodeMetric::kJaccard) return std::make_unique<JaccardProbe>(code, n_bits);
    return std::make_unique<HammingProbe>(code, n_bits);
  };
  return {n_codes, prepare, block_nanoseconds(n_bits, metric), metric == CodeMetric::kHamming};
}

}  // namespace hashldl
