// Encoding vectors as additive codes.
#include "train/best_signs.hpp"

#include "bindings/common.hpp"

namespace hashldl {
namespace {

SignSearch make_sign_search(const Array<float>& couplings) {
  require_shape(couplings, {kAnySize, kAnySize}, "couplings");
  const size_t n_bits = couplings.shape(0);
  require(n_bits > 0 && n_bits <= kMaxSigns, "n_bits is out of range");
  require_shape(couplings, {n_bits, n_bits}, "couplings");
  return {couplings.data(), n_bits};
}

Array<float> best_signs(const SignSearch& search, const Array<float>& targets, size_t n_sweeps,
                        size_t n_steps, size_t n_threads) {
  require_shape(targets, {kAnySize, search.n_bits()}, "targets");
  const size_t n_rows = targets.shape(0);
  auto values = new_array<float>({n_rows, search.n_bits()});
  float* out = values.mutable_data();
  without_gil(n_threads, [&](Workers& workers) {
    search.best_signs(targets.data(), n_rows, {n_sweeps, n_steps}, workers, out);
  });
  return values;
}

}  // namespace

void bind_best_signs(py::module_& module) {
  py::class_<SignSearch>(module, "SignSearch")
      .def(py::init(&make_sign_search))
      .def("best_signs", best_signs);
}

}  // namespace hashldl
