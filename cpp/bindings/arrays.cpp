// Reordering and packing whole arrays.
#include "bindings/rows.hpp"
#include "core/codes.hpp"
#include "core/row_window.hpp"
#include "kernels/codes/packing.hpp"

namespace hashldl {
namespace {

using Codes = Array<uint64_t>;

py::array in_c_order(const py::array& X) {
  const Rows rows = rows_of(X, kAnySize);
  if (!rows.column_step) return X;
  py::array copy(X.dtype(), {X.shape(0), X.shape(1)});
  char* out = static_cast<char*>(copy.mutable_data());
  const size_t n_features = X.shape(1), row_bytes = copy.strides(0);
  in_steps(rows.n_rows, n_features, [&](size_t first, size_t count) {
    row_kernels().to_c_order(rows, first, count, n_features, out + first * row_bytes);
  });
  return copy;
}

// Gives nothing if a value is not finite.
std::optional<Codes> pack(const py::array& values) {
  const Rows rows = rows_of(values, kAnySize);
  const size_t n_bits = values.shape(1), n_words = words_for(n_bits);
  auto codes = new_array<uint64_t>({rows.n_rows, n_words});
  uint64_t* out = codes.mutable_data();
  RowWindow window(rows, n_bits);
  bool finite = true;
  in_steps(rows.n_rows, n_bits, [&](size_t begin, size_t count) {
    window.for_each(begin, begin + count, [&](size_t first, const Rows& some) {
      finite &= packing_kernels().pack(some, n_bits, out + first * n_words);
    });
  });
  return finite ? std::optional(codes) : std::nullopt;
}

// Calls kernel(in, count, out) to turn rows of one width into rows of another.
template <class Out, class In, class Kernel>
Array<Out> convert(const Array<In>& rows, size_t in_width, size_t out_width, const Kernel& kernel) {
  require(in_width > 0, "n_bits must be positive");
  require_shape(rows, {kAnySize, in_width}, "the input");
  auto converted = new_array<Out>({size_t(rows.shape(0)), out_width});
  Out* out = converted.mutable_data();
  in_steps(rows.shape(0), std::max(in_width, out_width), [&](size_t first, size_t count) {
    kernel(rows.data() + first * in_width, count, out + first * out_width);
  });
  return converted;
}

Codes from_bytes(const Array<uint8_t>& bytes, size_t n_bits, bool reversed, bool is_centred) {
  return convert<uint64_t>(
      bytes, ceil_div(n_bits, 8), words_for(n_bits), [&](auto in, size_t count, auto out) {
        packing_kernels().from_bytes(in, count, n_bits, {reversed, is_centred}, out);
      });
}

Array<uint8_t> to_bytes(const Codes& codes, size_t n_bits, bool reversed, bool is_centred) {
  return convert<uint8_t>(
      codes, words_for(n_bits), ceil_div(n_bits, 8), [&](auto in, size_t count, auto out) {
        packing_kernels().to_bytes(in, count, n_bits, {reversed, is_centred}, out);
      });
}

}  // namespace

void bind_arrays(py::module_& module) {
  module.def("in_c_order", in_c_order);
  module.def("pack", pack);
  module.def("from_bytes", from_bytes);
  module.def("to_bytes", to_bytes);
}

}  // namespace hashldl
