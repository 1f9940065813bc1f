#include "kernels/train/annealing.hpp"

#include <math.h>

#include "kernels/train/product.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

// A soft sign is its field over a share of its own coupling, clipped to [-1, 1]. At a share of 1
// the problem is convex, and toward 0 the signs harden. Overshooting each update speeds that up.
constexpr float kFirstShare = 0.9f, kLastShare = 0.25f, kOvershoot = 1.7f;
constexpr float kTiny = 1e-30f;

// Added to the cost of a flip that is barred.
constexpr float kBarred = 1e38f;

// Sweep i of n softens or, if it is one past the last, hardens.
class Rule {
 public:
  Rule(size_t i, size_t n)
      : hardens_(i == n),
        share_(hardens_ ? 0 : kFirstShare + (kLastShare - kFirstShare) * float(i + 1) / float(n)) {}

  HASHLDL_INLINE Floats operator()(const Floats& field, const Floats& value, float own) const {
    if (hardens_) return (value > 0).select(Floats::Ones(), -Floats::Ones());
    // With two products in one sum, a compiler may fuse one in panels and the other in rows.
    const float stiffness = share_ * own + kTiny, held = (1 / kOvershoot - 1) * stiffness;
    return ((field + held * value) * (kOvershoot / stiffness)).min(1.0f).max(-1.0f);
  }

 private:
  bool hardens_;
  float share_;
};

// Updates kProductRows bits of 2 kFloats problems, and then lets every field feel the changes.
HASHLDL_INLINE void update_patch(const Couplings& g, const Rule& rule, size_t first, float* signs,
                                 float* fields) {
  const float* between = g.between + first * g.stride;
  Floats changes[kProductRows][2];
  const auto field_after = [&](size_t n_changes, size_t bit, size_t half) {
    Floats field = Floats::Map(fields + bit * kPanelBits + half * kFloats);
    HASHLDL_UNROLL
    for (size_t j = 0; j < n_changes; ++j) field -= between[j * g.stride + bit] * changes[j][half];
    return field;
  };
  HASHLDL_UNROLL
  for (size_t i = 0; i < kProductRows; ++i) {
    HASHLDL_UNROLL
    for (size_t half = 0; half < 2; ++half) {
      auto value = Floats::Map(signs + (first + i) * kPanelBits + half * kFloats);
      const Floats updated = rule(field_after(i, first + i, half), value, g.own[first + i]);
      changes[i][half] = updated - value;
      value = updated;
    }
  }
  for (size_t bit = 0; bit < g.n_bits; ++bit) {
    const Floats left = field_after(kProductRows, bit, 0),
                 right = field_after(kProductRows, bit, 1);
    Floats::Map(fields + bit * kPanelBits) = left;
    Floats::Map(fields + bit * kPanelBits + kFloats) = right;
  }
}

void anneal_panel(const Couplings& g, size_t n_sweeps, float* signs, float* fields) {
  for (size_t sweep = 0; sweep <= n_sweeps; ++sweep) {
    const Rule rule(sweep, n_sweeps);
    for (size_t lane = 0; lane < kPanelBits; lane += 2 * kFloats) {
      for (size_t first = 0; first < g.n_bits; first += kProductRows) {
        update_patch(g, rule, first, signs + lane, fields + lane);
      }
    }
  }
}

void anneal_row(const Couplings& g, size_t n_sweeps, float* signs, float* fields) {
  for (size_t sweep = 0; sweep <= n_sweeps; ++sweep) {
    const Rule rule(sweep, n_sweeps);
    for (size_t bit = 0; bit < g.n_bits; ++bit) {
      const Floats value = Floats::Constant(signs[bit]);
      const Floats updated = rule(Floats::Constant(fields[bit]), value, g.own[bit]);
      const Floats change = updated - value;
      signs[bit] = updated[0];
      for (size_t j = 0; j < g.n_bits; j += kFloats) {
        Floats::Map(fields + j) -= Floats::Map(g.between + bit * g.stride + j) * change;
      }
    }
  }
}

// Applies the last flip to the fields, and finds the cheapest flip. The bit's number rides in the
// low end of its cost, so one minimum finds both.
HASHLDL_INLINE float cheapest_flip(size_t n, float pull, const float* between, const float* signs,
                                   float* fields, const float* bars) {
  constexpr uint64_t kEachFloat = 0x100000001;
  static constexpr uint32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  Floats cheapest = Floats::Constant(kBarred);
  Lanes numbers = load(kNumbers);
  for (size_t j = 0; j < n; j += kFloats) {
    const Floats field = Floats::Map(fields + j) + pull * Floats::Map(between + j);
    Floats::Map(fields + j) = field;
    Floats cost = field * Floats::Map(signs + j) + Floats::Map(bars + j);
    for (size_t i = 0; i < kFloats; i += 2 * kLaneWords) {
      store(cost.data() + i, (load(cost.data() + i) & ~(kEachFloat * (kMaxSigns - 1))) | numbers);
      numbers += kEachFloat * 2 * kLaneWords;
    }
    cheapest = cheapest.min(cost);
  }
  return cheapest.minCoeff();
}

// One problem's tabu search.
class Walk {
 public:
  void start(const Couplings& g, float* signs, float* fields) {
    g_ = &g, signs_ = signs, fields_ = fields, n_ = ceil_div(g.n_bits, kFloats) * kFloats;
    for (size_t j = 0; j < n_; ++j) bars_[j] = j < g.n_bits ? 0 : kBarred;
    keep_best();
  }

  HASHLDL_INLINE float next_cost() {
    return cheapest_flip(n_, pull_, g_->between + bit_ * g_->stride, signs_, fields_, bars_);
  }

  // Past its budget a walk only goes downhill, to finish the descent that was under way.
  // Returns whether it goes on.
  HASHLDL_INLINE bool step(float cost, bool past_budget) {
    const bool at_bottom = cost >= 0;
    if ((error_ < least_error_) & at_bottom) keep_best();
    if (!(cost < kBarred / 2) || (past_budget && at_bottom)) return false;
    uint32_t key;
    std::memcpy(&key, &cost, sizeof key);
    bit_ = key & (kMaxSigns - 1);
    error_ += fields_[bit_] * signs_[bit_];
    pull_ = 2 * signs_[bit_];
    signs_[bit_] = -signs_[bit_];

    // Varying how many bits are barred breaks short cycles.
    random_ = random_ * 1664525 + 1013904223;
    size_t kept = 2 + (random_ >> 30);
    if (kept + 1 >= g_->n_bits && g_->n_bits > 1) kept %= g_->n_bits - 1;  // Some bit stays free.
    for (; n_barred_ > kept; --n_barred_) {
      bars_[barred_[oldest_++ % kMostBarred]] = 0;
    }
    bars_[barred_[(oldest_ + n_barred_++) % kMostBarred] = bit_] = kBarred;
    return true;
  }

  void finish() const { std::memcpy(fields_, best_, g_->n_bits * sizeof(float)); }

 private:
  static constexpr size_t kMostBarred = 8;

  void keep_best() {
    least_error_ = error_;
    for (size_t j = 0; j < n_; ++j) best_[j] = signs_[j] * (kTiny + fabsf(fields_[j]));
  }

  alignas(64) float bars_[kMaxSigns];
  alignas(64) float best_[kMaxSigns];
  const Couplings* g_;
  float *signs_, *fields_;
  size_t n_, bit_ = 0, barred_[kMostBarred];
  size_t n_barred_ = 0, oldest_ = 0;
  uint32_t random_ = 1;
  double error_ = 0, least_error_ = 0;
  float pull_ = 0;
};

// Each step waits on the one before, so a few walks take turns.
void search(const Couplings& g, size_t count, size_t n_steps, float* signs, float* fields) {
  Walk walks[kWalks];
  for (size_t i = 0; i < count; ++i) walks[i].start(g, signs + i * g.stride, fields + i * g.stride);
  unsigned going = unsigned(low_bits(count));
  for (size_t step = 0; going && step < n_steps + g.n_bits; ++step) {
    float costs[kWalks] = {};
    for (size_t i = 0; i < count; ++i) {
      if (going >> i & 1) costs[i] = walks[i].next_cost();
    }
    for (size_t i = 0; i < count; ++i) {
      if (going >> i & 1 && !walks[i].step(costs[i], step >= n_steps)) going ^= 1u << i;
    }
  }
  for (size_t i = 0; i < count; ++i) walks[i].finish();
}

float signed_sum(const float* values, const float* fields, size_t n) {
  Floats sums = Floats::Zero();
  size_t j = 0;
  for (; j + kFloats <= n; j += kFloats) {
    Floats some;
    for (size_t i = 0; i < kFloats; i += 2 * kLaneWords)
      store(some.data() + i, load(values + j + i) ^ (load(fields + j + i) & 0x8000000080000000));
    sums += some;
  }
  float sum = sums.sum();
  for (; j < n; ++j) sum += fields[j] > 0 ? values[j] : -values[j];
  return sum;
}

void pack_signs(const float* fields, size_t n, uint8_t* code) {
  size_t j = 0;
  for (; j + 16 <= n; j += 16) {
    uint32_t bits = 0;
    for (size_t i = 0; i < 16; i += kFloats) bits |= positive_bits(fields + j + i) << i;
    code[j / 8] = uint8_t(bits), code[j / 8 + 1] = uint8_t(bits >> 8);
  }
  for (; j < n; ++j) code[j / 8] = uint8_t((j % 8 ? code[j / 8] : 0) | (fields[j] > 0) << j % 8);
}

}  // namespace

const AnnealingKernels annealing_kernels{anneal_panel, anneal_row, search, signed_sum, pack_signs};

}  // namespace hashldl::HASHLDL_LEVEL
