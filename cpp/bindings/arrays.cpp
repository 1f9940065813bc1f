// Reordering and packing whole arrays.
#include "bindings/rows.hpp"
#include "core/codes.hpp"
#include "core/row_window.hpp"
#include "kernels/codes/packing.hpp"

namespace hashldl {
namespace {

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
std::optional<Array<uint64_t>> pack(const py::array& values) {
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

Array<uint8_t> mirror_bytes(const Array<uint8_t>& bytes, uint8_t flipped) {
  require_shape(bytes, {kAnySize, kAnySize}, "bytes");
  Array<uint8_t> mirrored({bytes.shape(0), bytes.shape(1)});
  uint8_t* out = mirrored.mutable_data();
  in_steps(bytes.size(), 1, [&](size_t first, size_t count) {
    packing_kernels().mirror(bytes.data() + first, count, flipped, out + first);
  });
  return mirrored;
}

}  // namespace

void bind_arrays(py::module_& module) {
  module.def("in_c_order", in_c_order);
  module.def("pack", pack);
  module.def("mirror_bytes", mirror_bytes);
}

}  // namespace hashldl
