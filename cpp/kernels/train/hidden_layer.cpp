// tanh(a + b) = 1 - 2 / (1 + (eᵃ eᵇ)²), so a row needs one exponential a unit, however many labels
// there are. Each lane holds a row.
#include "kernels/train/hidden_layer.hpp"

#include <math.h>

#include "simd/floats.hpp"

namespace hashldl::HASHLDL_LEVEL {
namespace {

constexpr float kLargestExponent = 80, kLowestLogit = -30;

HASHLDL_INLINE auto lanes_at(float* values, size_t index) {
  return Floats::Map(values + index * kFloats);
}

// (1 - tanh) / 2
HASHLDL_INLINE Floats falling(const Floats& root) { return 1.0f / (1.0f + root * root); }

void prepare(const Network& net, float* gains) {
  for (size_t h = 0; h < net.n_hidden; ++h) {
    for (size_t j = 0; j < net.n_labels; ++j) {
      const float exponent = net.label_inputs[j] * net.label_weights[h];
      *gains++ = expf(fmaxf(-kLargestExponent, fminf(exponent, kLargestExponent)));
    }
  }
}

template <class Scalar>
void to_lanes(const Scalar* rows, size_t count, size_t width, float* lanes) {
  if (count < kFloats) std::memset(lanes, 0, width * sizeof(Floats));
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < width; ++j) lanes[j * kFloats + i] = float(rows[i * width + j]);
  }
}

template <class Scalar>
void to_rows(const float* lanes, size_t count, size_t width, Scalar* rows) {
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < width; ++j) rows[i * width + j] = lanes[j * kFloats + i];
  }
}

// Leaves each unit's eᵃ in `units`.
void forward(const Network& net, const float* gains, const float* drives, size_t count,
             float* units, float* logits) {
  to_lanes(drives, count, net.n_hidden, units);
  for (size_t j = 0; j < net.n_labels; ++j) lanes_at(logits, j).setConstant(net.log_prior[j]);
  for (size_t h = 0; h < net.n_hidden; ++h, gains += net.n_labels) {
    const Floats unit =
        bounded_exp(lanes_at(units, h).max(-kLargestExponent).min(kLargestExponent));
    lanes_at(units, h) = unit;
    const float weight = -2 * net.outputs[h];
    for (size_t j = 0; j < net.n_labels; ++j)
      lanes_at(logits, j) += weight * falling(gains[j] * unit);
  }
}

void find_logits(const Network& net, const float* gains, const float* drives, size_t n_rows,
                 float* units, double* out) {
  float* logits = units + net.n_hidden * kFloats;
  for (size_t first = 0; first < n_rows; first += kFloats) {
    const size_t count = smaller<size_t>(kFloats, n_rows - first);
    forward(net, gains, drives + first * net.n_hidden, count, units, logits);
    to_rows(logits, count, net.n_labels, out + first * net.n_labels);
  }
}

// Turns logits into the predictions less D, and 0 in the lanes that hold no row.
void to_errors(float* values, const double* D, size_t count, size_t n_labels) {
  Floats highest = lanes_at(values, 0), total = Floats::Zero();
  for (size_t j = 1; j < n_labels; ++j) highest = highest.max(lanes_at(values, j));
  for (size_t j = 0; j < n_labels; ++j) {
    lanes_at(values, j) = bounded_exp((lanes_at(values, j) - highest).max(kLowestLogit));
    total += lanes_at(values, j);
  }
  Floats share = 1.0f / total;
  for (size_t i = count; i < kFloats; ++i) share[i] = 0;
  for (size_t j = 0; j < n_labels; ++j) lanes_at(values, j) *= share;
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < n_labels; ++j) values[j * kFloats + i] -= float(D[i * n_labels + j]);
  }
}

void find_slopes(const Network& net, const float* gains, float* drives, const double* D,
                 size_t n_rows, float* units, double* sums) {
  float* errors = units + net.n_hidden * kFloats;
  for (size_t first = 0; first < n_rows; first += kFloats) {
    const size_t count = smaller<size_t>(kFloats, n_rows - first);
    forward(net, gains, drives + first * net.n_hidden, count, units, errors);
    to_errors(errors, D + first * net.n_labels, count, net.n_labels);
    for (size_t h = 0; h < net.n_hidden; ++h) {
      const Floats unit = lanes_at(units, h);
      Floats by_drive = Floats::Zero(), by_label = Floats::Zero(), by_output = Floats::Zero();
      for (size_t j = 0; j < net.n_labels; ++j) {
        const Floats low = falling(gains[h * net.n_labels + j] * unit);
        const Floats weighted = lanes_at(errors, j) * low, slope = weighted - weighted * low;
        by_output += weighted;
        by_drive += slope;
        by_label += net.label_inputs[j] * slope;
      }
      lanes_at(units, h) = 4 * net.outputs[h] * by_drive;
      sums[h] += 4 * net.outputs[h] * by_label.sum();
      sums[net.n_hidden + h] -= 2 * by_output.sum();  // A row's errors sum to 0.
    }
    to_rows(units, count, net.n_hidden, drives + first * net.n_hidden);
  }
}

}  // namespace

const HiddenLayerKernels hidden_layer_kernels{prepare, find_logits, find_slopes};

}  // namespace hashldl::HASHLDL_LEVEL
