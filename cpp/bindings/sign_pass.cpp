#include "train/sign_pass.hpp"

#include "bindings/rows.hpp"

namespace hashldl {
namespace {

using Labels = std::optional<Array<double>>;

// An Expansion that owns its arrays.
class Expander {
 public:
  Expander(Array<double> mean, Array<double> scale, Array<double> label_mean)
      : mean_(mean), scale_(scale), label_mean_(label_mean) {
    require_shape(mean, {kAnySize}, "mean");
    require_shape(scale, {size_t(mean.size())}, "scale");
    require_shape(label_mean, {kAnySize}, "label_mean");
    expansion_ = {size_t(mean.size()), mean.data(), scale.data(), size_t(label_mean.size()),
                  label_mean.data()};
  }

  // Returns an expander for rows that have these weights, if any.
  Expander weighted(const std::optional<Array<double>>& row_weights) const {
    Expander other = *this;
    other.row_weights_ = row_weights;
    other.expansion_.row_weights = row_weights ? row_weights->data() : nullptr;
    return other;
  }

  template <class Scalar>
  Array<Scalar> expand(const py::array& X, const Labels& D) const {
    const Rows rows = checked(X, D ? &*D : nullptr);
    auto expanded = new_array<Scalar>({rows.n_rows, width()});
    Scalar* out = expanded.mutable_data();
    without_gil(1, [&](Workers& workers) { expand_rows(rows, expansion_, workers, out); });
    return expanded;
  }

  Array<double> gram32(const py::array& X, const Labels& D, size_t n_threads) const {
    const Rows rows = checked(X, D ? &*D : nullptr);
    auto gram = zeros<double>({width(), width()});
    double* out = gram.mutable_data();
    without_gil(n_threads, [&](Workers& workers) { sum_gram(rows, expansion_, workers, out); });
    return gram;
  }

  // Returns codes, or for floats the scores. Gives nothing if a score is not finite.
  template <class Out>
  std::optional<Array<Out>> apply(const py::array& X, const Weights& weights,
                                  size_t n_threads) const {
    constexpr bool kCodes = std::is_same_v<Out, uint64_t>;
    const Rows rows = checked(X);
    require(weights.width() == width(), "the weights have the wrong shape");
    auto result =
        new_array<Out>({rows.n_rows, kCodes ? words_for(weights.n_bits()) : weights.n_bits()});
    Out* out = result.mutable_data();
    const bool is_brief = rows.n_rows * width() * weights.n_bits() < 1 << 20;
    const bool finite = without_gil_unless(is_brief, n_threads, [&](Workers& workers) {
      if constexpr (kCodes) {
        return encode(rows, expansion_, weights, workers, out);
      } else {
        return project(rows, expansion_, weights, workers, out);
      }
    });
    return finite ? std::optional(std::move(result)) : std::nullopt;
  }

  Array<double> sum_set_rows(const py::array& X, const Labels& D, const Array<uint64_t>& codes,
                             size_t n_bits, size_t n_threads) const {
    const Rows rows = checked(X, D ? &*D : nullptr);
    require_shape(codes, {rows.n_rows, words_for(n_bits)}, "codes");
    auto sums = zeros<double>({n_bits, width()});
    double* out = sums.mutable_data();
    without_gil(n_threads, [&](Workers& workers) {
      hashldl::sum_set_rows(rows, expansion_, codes.data(), n_bits, workers, out);
    });
    return sums;
  }

  std::pair<Array<double>, size_t> update_signs(const py::array& X, const Labels& D,
                                                const Weights& weights, Array<uint64_t> codes,
                                                size_t n_threads) const {
    const Rows rows = checked(X, D ? &*D : nullptr);
    require(weights.width() == width(), "the weights have the wrong shape");
    require_shape(codes, {rows.n_rows, words_for(weights.n_bits())}, "codes");
    auto change = zeros<double>({weights.n_bits(), width()});
    uint64_t* code_data = codes.mutable_data();
    double* out = change.mutable_data();
    const size_t n_flips = without_gil(n_threads, [&](Workers& workers) {
      return hashldl::update_signs(rows, expansion_, weights, workers, code_data, out);
    });
    return {change, n_flips};
  }

  py::tuple arguments() const { return py::make_tuple(mean_, scale_, label_mean_); }

 private:
  size_t width() const { return expanded_width(expansion_); }

  Rows checked(const py::array& X, const Array<double>* D = nullptr) const {
    Rows rows = rows_of(X, expansion_.n_features);
    if (row_weights_) require_shape(*row_weights_, {rows.n_rows}, "row_weights");
    if (expansion_.n_labels) {
      require(D, "labels are missing");
      require_shape(*D, {rows.n_rows, expansion_.n_labels}, "labels");
      rows.labels = D->data();
    }
    return rows;
  }

  Array<double> mean_, scale_, label_mean_;
  std::optional<Array<double>> row_weights_;
  Expansion expansion_;
};

Weights make_weights(const Array<float>& values) {
  require_shape(values, {kAnySize, kAnySize}, "weights");
  return {values.data(), size_t(values.shape(0)), size_t(values.shape(1))};
}

Array<double> summarise(const py::array& X, size_t n_threads) {
  const Rows rows = rows_of(X, kAnySize);
  const size_t n_features = X.shape(1);
  auto summary = new_array<double>({3, n_features});
  double* out = summary.mutable_data();
  without_gil(n_threads,
              [&](Workers& workers) { summarise_columns(rows, n_features, workers, out); });
  return summary;
}

}  // namespace

void bind_sign_pass(py::module_& module) {
  using py::arg;
  module.def("summarise_columns", summarise);
  py::class_<Weights>(module, "Weights").def(py::init(&make_weights));
  // Outputs are marked noconvert: a converted copy would swallow the result.
  py::class_<Expander>(module, "Expander")
      .def(py::init<Array<double>, Array<double>, Array<double>>())
      .def("__reduce__",
           [](const Expander& self) {
             return py::make_tuple(py::type::of<Expander>(), self.arguments());
           })
      .def("weighted", &Expander::weighted)
      .def("expand32", &Expander::expand<float>)
      .def("expand64", &Expander::expand<double>)
      .def("gram32", &Expander::gram32)
      .def("encode", &Expander::apply<uint64_t>)
      .def("project", &Expander::apply<float>)
      .def("sum_set_rows", &Expander::sum_set_rows)
      .def("update_signs", &Expander::update_signs, arg("X"), arg("D"), arg("weights"),
           arg("codes").noconvert(), arg("n_threads"));
}

}  // namespace hashldl
