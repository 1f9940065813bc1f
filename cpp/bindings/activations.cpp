// Gaussian kernels, the softmax, CPNN's hidden layer, and the steps around one prediction.
#include <cmath>

#include "bindings/common.hpp"
#include "core/buffer.hpp"
#include "kernels/train/hidden_layer.hpp"
#include "train/gaussian_sums.hpp"

namespace hashldl {
namespace {

Gaussian curve_of(double width, bool multiscale) {
  return {float(std::min(1 / width, 1e38)), multiscale};
}

void gaussian(const Array<float>& distances, const std::optional<Array<float>>& offsets,
              double width, bool multiscale, Array<float> out) {
  require_shape(distances, {kAnySize, kAnySize}, "distances");
  const size_t n_rows = distances.shape(0), n_columns = distances.shape(1);
  require_shape(out, {n_rows, n_columns}, "out");
  if (offsets) require_shape(*offsets, {n_rows}, "offsets");
  float* values = out.mutable_data();
  in_steps(n_rows, n_columns, [&](size_t first, size_t count) {
    exponential_kernels().gaussian(curve_of(width, multiscale),
                                   {distances.data() + first * n_columns, n_columns},
                                   offsets ? offsets->data() + first : nullptr, count, n_columns,
                                   {values + first * n_columns, n_columns});
  });
}

void add_sums(const Array<float>& points, const Array<float>& squares, const Weights& anchors,
              double width, bool multiscale, const Weights& coefficients, Array<double> sums,
              size_t n_threads) {
  const size_t n_rows = squares.size();
  require_shape(points, {n_rows, anchors.width()}, "points");
  require(coefficients.width() == anchors.n_bits(), "the weights do not match the anchors");
  require_shape(sums, {n_rows, coefficients.n_bits()}, "sums");
  double* out = sums.mutable_data();
  without_gil(n_threads, [&](Workers& workers) {
    add_gaussian_sums(points.data(), squares.data(), n_rows, anchors, curve_of(width, multiscale),
                      coefficients, workers, out);
  });
}

void softmax(Array<double> logits) {
  require_shape(logits, {kAnySize, kAnySize}, "logits");
  const size_t width = logits.shape(1);
  require(width > 0, "there are no labels");
  double* values = logits.mutable_data();
  in_steps(logits.shape(0), width, [&](size_t first, size_t count) {
    exponential_kernels().softmax(values + first * width, count, width);
  });
}

// Replaces neighbours' means by LinearCodesLDL's pooling of them. NumPy would take longer for one
// row than the search does.
void pool_means(Array<double> means, const Array<double>& prior, double shrinkage,
                const Array<double>& log_prior, const Array<double>& weights, double floor) {
  const size_t width = prior.size();
  require_shape(means, {kAnySize, width}, "means");
  require_shape(log_prior, {width}, "log_prior");
  require_shape(weights, {2}, "weights");
  require(width > 0, "there are no labels");
  double* values = means.mutable_data();
  const double *usual = prior.data(), *base = log_prior.data(), *w = weights.data();
  in_steps(means.shape(0), width, [&](size_t first, size_t count) {
    for (double* row = values + first * width; row < values + (first + count) * width;
         row += width) {
      for (size_t j = 0; j < width; ++j) {
        const double offset = row[j] - usual[j];
        const double ratio = 1 + (1 - shrinkage) * offset / (usual[j] + floor);
        row[j] = base[j] + w[0] * std::log(ratio) + w[1] * offset;
      }
    }
    exponential_kernels().softmax(values + first * width, count, width);
  });
}

// `edges` has a row of lows, and one of highs.
bool leaves_range(const Array<double>& row, const Array<double>& edges) {
  const size_t width = row.size();
  require_shape(edges, {2, width}, "edges");
  const double *values = row.data(), *lows = edges.data(), *highs = lows + width;
  bool leaves = false;
  for (size_t j = 0; j < width; ++j) leaves |= (values[j] < lows[j]) | (values[j] > highs[j]);
  return leaves;
}

// A Network that owns its arrays.
class HiddenLayer {
 public:
  HiddenLayer(Array<float> label_inputs, Array<float> label_weights, Array<float> outputs,
              Array<float> log_prior)
      : arrays_{label_inputs, label_weights, outputs, log_prior},
        net_{size_t(outputs.size()), size_t(log_prior.size()), label_inputs.data(),
             label_weights.data(),   outputs.data(),           log_prior.data()},
        gains_(allocate<float>(net_.n_hidden * net_.n_labels)) {
    require_shape(label_inputs, {net_.n_labels}, "label_inputs");
    require_shape(label_weights, {net_.n_hidden}, "label_weights");
    require(net_.n_labels > 0, "there are no labels");
    hidden_layer_kernels().prepare(net_, gains_.get());
  }

  Array<double> logits(const Array<float>& drives) const {
    require_shape(drives, {kAnySize, net_.n_hidden}, "drives");
    auto logits = new_array<double>({size_t(drives.shape(0)), net_.n_labels});
    double* out = logits.mutable_data();
    over_rows(drives.shape(0), [&](size_t first, size_t count, float* scratch) {
      hidden_layer_kernels().logits(net_, gains_.get(), drives.data() + first * net_.n_hidden,
                                    count, scratch, out + first * net_.n_labels);
    });
    return logits;
  }

  Array<double> slopes(Array<float> drives, const Array<double>& D) const {
    require_shape(drives, {kAnySize, net_.n_hidden}, "drives");
    require_shape(D, {size_t(drives.shape(0)), net_.n_labels}, "D");
    auto sums = zeros<double>({2, net_.n_hidden});
    float* values = drives.mutable_data();
    double* out = sums.mutable_data();
    over_rows(drives.shape(0), [&](size_t first, size_t count, float* scratch) {
      hidden_layer_kernels().slopes(net_, gains_.get(), values + first * net_.n_hidden,
                                    D.data() + first * net_.n_labels, count, scratch, out);
    });
    return sums;
  }

 private:
  template <class Step>
  void over_rows(size_t n_rows, const Step& step) const {
    const auto scratch = allocate<float>(kNetworkRows * (net_.n_hidden + net_.n_labels));
    in_steps(n_rows, net_.n_hidden * net_.n_labels,
             [&](size_t first, size_t count) { step(first, count, scratch.get()); });
  }

  Array<float> arrays_[4];
  Network net_;
  std::shared_ptr<float[]> gains_;
};

}  // namespace

void bind_activations(py::module_& module) {
  using py::arg;
  module.def("gaussian", gaussian, arg("distances"), arg("offsets"), arg("width"),
             arg("multiscale"), arg("out").noconvert());
  module.def("add_gaussian_sums", add_sums, arg("points"), arg("squares"), arg("anchors"),
             arg("width"), arg("multiscale"), arg("coefficients"), arg("sums").noconvert(),
             arg("n_threads"));
  module.def("softmax", softmax, arg("logits").noconvert());
  module.def("pool_means", pool_means, arg("means").noconvert(), arg("prior"), arg("shrinkage"),
             arg("log_prior"), arg("weights"), arg("floor"));
  module.def("leaves_range", leaves_range);
  py::class_<HiddenLayer>(module, "HiddenLayer")
      .def(py::init<Array<float>, Array<float>, Array<float>, Array<float>>())
      .def("logits", &HiddenLayer::logits)
      .def("slopes", &HiddenLayer::slopes, arg("drives").noconvert(), arg("D"));
}

}  // namespace hashldl
