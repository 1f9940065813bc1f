// Close pairs and groups among an index's own rows.
#include "bindings/contents.hpp"

namespace hashldl {
namespace {

// Returns the same rows with their numbers for ids, their contents, and those numbers.
py::tuple numbered(const Searchable& index) {
  const auto contents = std::make_shared<Contents>(*index.contents);
  const size_t n_rows = contents->ids.n_rows();
  contents->ids = RowIds(n_rows, nullptr, n_rows, check_signals);
  Ids numbers(index.rows.count);
  int64_t* next = numbers.mutable_data();
  for (size_t row = 0; row < n_rows; ++row) {
    if (is_marked(index.rows.mask.get(), row)) *next++ = int64_t(row);
  }
  return py::make_tuple(Searchable{contents, index.rows}, contents, numbers);
}

}  // namespace

void bind_duplicates(py::module_& module) { module.def("numbered", numbered); }

}  // namespace hashldl
