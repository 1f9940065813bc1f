#include "kernels/vectors/cell_ranking.hpp"

#include <float.h>
#include <math.h>

#include "kernels/vectors/reporting.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

using Ints = Eigen::Array<int32_t, kFloats, 1>;

void to_frame(const double* values, double factor, const double* mean, double scale, size_t n,
              float* out) {
  using Doubles = ConstSpan<double>;
  Eigen::ArrayXf::Map(out, n) = ((Doubles(values, n) * factor - Doubles(mean, n)) * scale)
                                    .min(kLargestInFrame)
                                    .max(-kLargestInFrame)
                                    .cast<float>();
}

float squared_distance(const float* a, const float* b, size_t width) {
  Floats sums = Floats::Zero();
  for (size_t j = 0; j < width; j += kFloats)
    sums += (Floats::Map(a + j) - Floats::Map(b + j)).square();
  return sums.sum();
}

template <bool ByDistance, size_t N, size_t Registers>
HASHLDL_INLINE void compare_patch(const Comparison& job, size_t first, const float* panel,
                                  size_t n_features, size_t column) {
  const float* vectors = job.vectors + first * job.width;
  Floats sums[N][Registers];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) sums[i / Registers][i % Registers].setZero();
  for (size_t j = 0; j < n_features; ++j, panel += kPanelColumns) {
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      HASHLDL_UNROLL
      for (size_t r = 0; r < Registers; ++r) {
        const Floats values = Floats::Map(panel + r * kFloats);
        if constexpr (ByDistance) {
          const Floats offset = values - vectors[i * job.width + j];
          sums[i][r] += offset * offset;
        } else {
          sums[i][r] += values * vectors[i * job.width + j];
        }
      }
    }
  }
  float* out = job.out + first * job.stride + column;
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * Registers; ++i) {
    Floats::Map(out + i / Registers * job.stride + i % Registers * kFloats) =
        sums[i / Registers][i % Registers];
  }
}

template <bool ByDistance>
void compare(const Comparison& comparison, const FloatPanels& panels) {
  constexpr size_t kVectors = kRegisters == 32 ? 8 : ByDistance ? 5 : 6;
  const Comparison job = comparison;
  const size_t n = panels.n_features;
  for (size_t first = 0; first < panels.n_columns; first += kPanelColumns) {
    const float* panel = panels.values + first * n;
    if (job.count == 1) {
      compare_patch<ByDistance, 1, kPanelColumns / kFloats>(job, 0, panel, n, first);
      continue;
    }
    for (size_t column = 0; column < kPanelColumns; column += 2 * kFloats) {
      for (size_t i = 0; i < job.count; i += kVectors)
        compare_patch<ByDistance, kVectors, 2>(job, i, panel + column, n, first + column);
    }
  }
}

// A register of 32-bit sums. To each, add_products() adds the products of four bytes of a column
// with four of a vector.
#if defined(HASHLDL_IS_AVX512)
using Sums = __m512i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm512_set1_epi32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  // With the intrinsic, GCC 12 copies every sum twice a step.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(columns), "v"(vector));
}
#elif defined(HASHLDL_IS_AVX2)
using Sums = __m256i;
HASHLDL_INLINE Sums repeat(int32_t value) { return _mm256_set1_epi32(value); }
// These sums are two of 16 bits each, until their chunk ends.
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  // With the intrinsic, GCC 12 copies every sum in each step.
  asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(columns, vector)));
}
#elif defined(HASHLDL_IS_NEON)
using Sums = int32x4_t;
HASHLDL_INLINE Sums repeat(int32_t value) { return vdupq_n_s32(value); }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  const int8x16_t x = vreinterpretq_s8_s32(columns), y = vreinterpretq_s8_s32(vector);
  const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
  sums = vpadalq_s16(sums, pairs);
}
#else
struct Sums {
  int32_t lanes[kFloats];
};
HASHLDL_INLINE Sums repeat(int32_t value) { return {value, value, value, value}; }
HASHLDL_INLINE void add_products(Sums& sums, Sums columns, Sums vector) {
  int8_t x[sizeof(Sums)], y[sizeof(Sums)];
  std::memcpy(x, &columns, sizeof x), std::memcpy(y, &vector, sizeof y);
  for (size_t i = 0; i < sizeof x; ++i) sums.lanes[i / 4] += x[i] * y[i];
}
#endif

#if defined(HASHLDL_IS_AVX2)
constexpr bool kAddsByChunk = true;
HASHLDL_INLINE Sums ended(Sums sums) { return _mm256_madd_epi16(sums, _mm256_set1_epi16(1)); }
// That leaves the registers to the sums.
HASHLDL_INLINE void keep_in_memory(void* values) { asm volatile("" : : "r"(values) : "memory"); }
#else
constexpr bool kAddsByChunk = false;
HASHLDL_INLINE Sums ended(Sums sums) { return sums; }
HASHLDL_INLINE void keep_in_memory(void*) {}
#endif

// Without instructions that add bytes' products in 32 bits, it is twice as fast to add them in 16
// through a chunk of features, in two lanes that take two features in turn. Rounding keeps the
// product of the two vectors' lengths in a lane, and so that sum, below 2 to the 15.
constexpr size_t kChunk = 64;
constexpr float kMostColumnLength = 124, kMostVectorLength = 255;

HASHLDL_INLINE float step_for(const float* values, size_t width, float most_steps,
                              float most_length) {
  Floats sizes = Floats::Constant(1e-30f);
  for (size_t j = 0; j < width; j += kFloats) sizes = sizes.max(Floats::Map(values + j).abs());
  const float largest = sizes.maxCoeff(), per_largest = 1 / largest;
  float square = 0;
  for (size_t first = 0; first < width; first += kChunk) {
    Floats squares = Floats::Zero();
    for (size_t j = first; j < smaller(first + kChunk, width); j += kFloats)
      squares += (Floats::Map(values + j) * per_largest).square();
    float lanes[2] = {};
    for (int i = 0; i < kFloats; ++i) lanes[i / 2 % 2] += squares[i];
    for (const float lane : lanes) square = lane > square ? lane : square;
  }
  return largest * fmaxf(1 / most_steps, sqrtf(square) / most_length);
}

RoundedColumn round_column(float* values, size_t width, uint8_t* column) {
  const float step = step_for(values, width, kMostCentreSteps, kMostColumnLength);
  float square = 0;
  for (size_t first = 0; first < width; first += kWidthPadding) {
    uint8_t bytes[kWidthPadding];
    int32_t total = 0;
    for (size_t j = 0; j < kWidthPadding; ++j) {
      const int32_t byte = int32_t(values[first + j] / step + (kByteZero + 0.5f));
      const int32_t steps = byte - kByteZero;
      bytes[j] = uint8_t(byte), total += steps * steps;
      values[first + j] = float(steps) * step;
    }
    square += float(total);
    for (size_t j = 0; j < kWidthPadding; j += 4)
      std::memcpy(column + (first + j) * kBytePanelColumns, bytes + j, 4);
  }
  return {step, square};
}

RoundedVector round_vector(const float* vector, size_t width, bool by_product, int8_t* out) {
  Floats squares = Floats::Zero();
  for (size_t j = 0; j < width; j += kFloats) squares += Floats::Map(vector + j).square();
  const float step = step_for(vector, width, 127, kMostVectorLength), per_step = 1 / step;
  // Truncating a positive number rounds it down.
  for (size_t j = 0; j < width; ++j) out[j] = int8_t(int32_t(vector[j] * per_step + 128.5f) - 128);

  // The bytes are followed by where sums start, so as to take the columns' zero out again.
#if defined(HASHLDL_IS_AVX2)
  for (size_t first = 0; first < width; first += kChunk) {
    __m128i sums = _mm_setzero_si128();
    for (size_t j = first; j < smaller(first + kChunk, width); j += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(out + j));
      sums = _mm_sub_epi16(sums, _mm_maddubs_epi16(_mm_set1_epi8(kByteZero), bytes));
    }
    sums = _mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0x4E));
    const int32_t starts = _mm_cvtsi128_si32(_mm_add_epi16(sums, _mm_shuffle_epi32(sums, 0xB1)));
    std::memcpy(out + width + first / kChunk * sizeof starts, &starts, sizeof starts);
  }
#else
  int32_t start = 0;
  for (size_t j = 0; j < width; ++j) start -= kByteZero * out[j];
  std::memcpy(out + width, &start, sizeof start);
#endif
  return {out, by_product ? 0 : squares.sum(), by_product ? step : -2 * step};
}

constexpr size_t kPanelRegisters = kBytePanelColumns / kFloats;
constexpr size_t kMostMeetings = kPanelRegisters == 1 ? 8 : 4;
constexpr size_t kMostPanels = kPanelRegisters == 1 ? 3 : 1;

// Adds to `products` those of N vectors with some panels' columns, over a run of features.
// Each sum waits on its last step, so a small patch keeps several sums for each column.
template <size_t N, size_t Panels>
HASHLDL_INLINE void multiply_patch(const int8_t* const (&vectors)[N], const int32_t (&starts)[N],
                                   const uint8_t* first_panel, size_t width, size_t begin,
                                   size_t end, const uint8_t* ahead, Ints* products) {
  constexpr size_t kWide = Panels * kPanelRegisters, kSums = N * kWide;
  constexpr size_t kChains = kFloats < 16 || kSums >= 8 ? 1 : kSums >= 3 ? 2 : 4;
  Sums sums[kChains * kSums];
  HASHLDL_UNROLL
  for (size_t i = 0; i < kChains * kSums; ++i) sums[i] = repeat(i < kSums ? starts[i / kWide] : 0);
  for (size_t first = begin; first < end; first += 4 * kChains) {
    HASHLDL_UNROLL
    for (size_t chain = 0; chain < kChains; ++chain) {
      const size_t j = first + 4 * chain, at = j * kBytePanelColumns;
      HASHLDL_UNROLL
      for (size_t line = 0; line < Panels; ++line) prefetch_close(ahead + at * Panels + line * 64);
      Sums columns[kWide];
      HASHLDL_UNROLL
      for (size_t r = 0; r < kWide; ++r) {
        const uint8_t* panel = first_panel + r / kPanelRegisters * width * kBytePanelColumns;
        std::memcpy(&columns[r], panel + at + r % kPanelRegisters * sizeof(Sums), sizeof(Sums));
      }
      HASHLDL_UNROLL
      for (size_t i = 0; i < kSums; ++i) {
        int32_t four;
        std::memcpy(&four, vectors[i / kWide] + j, sizeof four);
        add_products(sums[chain * kSums + i], columns[i % kWide], repeat(four));
      }
    }
  }
  HASHLDL_UNROLL
  for (size_t i = 0; i < kChains * kSums; ++i) {
    const Sums sum = ended(sums[i]);
    Ints part;
    std::memcpy(part.data(), &sum, sizeof sum);
    products[i % kSums] += part;
  }
}

template <size_t N, size_t Panels>
HASHLDL_INLINE void meet_patch(const Meeting* meetings, const BytePanels& panels, size_t column,
                               const uint8_t* ahead) {
  constexpr size_t kWide = Panels * kPanelRegisters;
  const size_t width = panels.width, run = kAddsByChunk ? kChunk : width;
  const int8_t* vectors[N];
  Ints products[N * kWide];
  HASHLDL_UNROLL
  for (size_t i = 0; i < N * kWide; ++i) {
    vectors[i / kWide] = meetings[i / kWide].vector->values;
    products[i].setZero();
  }
  for (size_t first = 0; first < width; first += run) {
    int32_t starts[N];
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i)
      std::memcpy(&starts[i], vectors[i] + width + first / kChunk * 4, sizeof starts[i]);
    multiply_patch<N, Panels>(vectors, starts, panels.values + column * width, width, first,
                              smaller(first + run, width), ahead, products);
    if constexpr (!kAddsByChunk) break;
    keep_in_memory(products);
  }
  HASHLDL_UNROLL
  for (size_t r = 0; r < kWide; ++r, column += kFloats) {
    const Floats steps = Floats::Map(panels.steps + column);
    const Floats offsets = Floats::Map(panels.offsets + column);
    HASHLDL_UNROLL
    for (size_t i = 0; i < N; ++i) {
      const RoundedVector& vector = *meetings[i].vector;
      const Floats product = products[i * kWide + r].template cast<float>();
      Floats::Map(meetings[i].out + column) =
          (offsets + vector.square) + (product * steps) * vector.unit;
    }
  }
}

// Takes as many meetings as it can N at a time, and leaves the rest to smaller patches.
template <size_t N, size_t Panels>
void meet_panels(const Meeting* meetings, size_t count, const BytePanels& given, size_t column) {
  const BytePanels panels = given;
  const size_t end = column + Panels * kBytePanelColumns;
  const uint8_t* ahead = end < panels.n_columns ? panels.values + end * panels.width : panels.next;
  for (; count >= N; meetings += N, count -= N)
    meet_patch<N, Panels>(meetings, panels, column, ahead);
  if constexpr (N > 1) {
    if (count) meet_panels<N / 2, Panels>(meetings, count, given, column);
  }
}

void compare_rounded(const Meeting* meetings, size_t count, const BytePanels& panels) {
  for (size_t column = 0; column < panels.n_columns;) {
    const size_t n_left = (panels.n_columns - column) / kBytePanelColumns;
    const size_t n_panels = smaller(n_left == 3 ? n_left : smaller(n_left, size_t{2}), kMostPanels);
    if (n_panels == 1) meet_panels<kMostMeetings, 1>(meetings, count, panels, column);
    if constexpr (kMostPanels == 3) {
      if (n_panels == 2) meet_panels<kMostMeetings, 2>(meetings, count, panels, column);
      if (n_panels == 3) meet_panels<kMostMeetings, 3>(meetings, count, panels, column);
    }
    column += n_panels * kBytePanelColumns;
  }
}

// The least of every `span`-th register of values, from the first on.
HASHLDL_INLINE Floats minima(const float* values, size_t first, size_t n, size_t span) {
  Floats least = Floats::Constant(INFINITY);
  for (size_t i = first; i < n; i += span) least = least.min(Floats::Map(values + i));
  return least;
}

// Bit i is set where values[i] is at most the limit, for 16 values.
HASHLDL_INLINE uint16_t within(const float* values, float limit) {
  return ~positive_among([&](size_t i) -> Floats { return Floats::Map(values + i) - limit; });
}

uint32_t least(const float* values, size_t n) {
  const float limit = minima(values, 0, n, kFloats).minCoeff();
  for (size_t first = 0;; first += 16) {
    if (const uint16_t bits = within(values + first, limit)) return first + lowest_bit(bits);
  }
}

// Most runs of 16 values have none within the limit, and which do cannot be foreseen.
HASHLDL_INLINE Hit* list_within(const float* values, size_t n, float limit, Hit* next) {
  for (size_t first = 0; first < n; first += 64 * 16) {
    uint16_t marks[64];
    uint64_t marked = 0;
    for (size_t i = 0, end = smaller(size_t{64}, (n - first) / 16); i < end; ++i) {
      marks[i] = within(values + first + 16 * i, limit);
      marked |= uint64_t{marks[i] != 0} << i;
    }
    for (; marked; marked &= marked - 1) {
      const size_t i = lowest_bit(marked), at = first + 16 * i;
      next = report(values + at, marks[i], uint32_t(at), next);
    }
  }
  return next;
}

// The mean of the minima of g groups admits about 0.7 g values.
size_t lowest(const float* values, size_t n, size_t count, Hit* hits) {
  for (size_t n_groups = round_up(2 * count, 16);; n_groups *= 2) {
    float limit = FLT_MAX;
    if (2 * n_groups <= n) {
      Floats total = Floats::Zero();
      for (size_t i = 0; i < n_groups; i += kFloats) total += minima(values, i, n, n_groups);
      limit = smaller(total.sum() / float(n_groups), limit);
    }
    const size_t found = list_within(values, n, limit, hits) - hits;
    if (found >= count || limit == FLT_MAX) return found;
  }
}

}  // namespace

const RankingKernels ranking_kernels{to_frame,     squared_distance, compare<false>,  compare<true>,
                                     round_column, round_vector,     compare_rounded, least,
                                     lowest};

}  // namespace hashldl::HASHLDL_LEVEL
