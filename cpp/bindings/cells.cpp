// Making, filling and saving an index's cells.
#include "bindings/contents.hpp"

namespace hashldl {
namespace {

std::span<const float> span_of(const Array<float>& values) {
  return {values.data(), size_t(values.size())};
}

std::shared_ptr<CellModel> make_model(const std::vector<double>& mean, double scale,
                                      const Array<float>& centres, const Array<float>& components,
                                      const Array<bool>& is_remote, bool by_product) {
  require_shape(centres, {kAnySize, mean.size()}, "centres");
  require_shape(components, {kAnySize, mean.size()}, "components");
  require_shape(is_remote, {size_t(centres.shape(0))}, "is_remote");
  require(centres.size() && components.size(), "cells need a centre and a component");
  return std::make_shared<CellModel>(mean, scale, span_of(centres), span_of(components),
                                     is_remote.data(), by_product);
}

Cells make_cells(std::shared_ptr<CellModel> model, const Array<uint32_t>& sizes,
                 const Array<float>& radii, const Array<uint64_t>& words) {
  require_shape(sizes, {model->n_cells}, "sizes");
  require_shape(radii, {model->n_cells}, "radii");
  return {model,
          {sizes.data(), model->n_cells},
          radii.data(),
          shared<uint8_t>(words),
          size_t(words.nbytes())};
}

// Returns the arguments of make_cells(), after the model.
py::tuple saved(const Cells& cells) {
  const size_t n_cells = cells.cells.size();
  size_t n_bytes = 0;
  for (const Cell& cell : cells.cells) n_bytes += cell.size();
  Array<uint32_t> sizes(n_cells);
  Array<float> radii(n_cells);
  Array<uint64_t> words(n_bytes / sizeof(uint64_t));
  auto* next = reinterpret_cast<uint8_t*>(words.mutable_data());
  for (size_t i = 0; i < n_cells; ++i) {
    const Cell& cell = cells.cells[i];
    sizes.mutable_at(i) = cell.n_rows, radii.mutable_at(i) = cell.radius;
    next = std::copy_n(cell.bytes.get(), cell.size(), next);
  }
  return py::make_tuple(sizes, radii, words);
}

Cells appended(const Cells& cells, const Array<uint32_t>& numbers, const Codes& codes,
               const Array<float>& terms, const Array<float>& lengths, size_t n_threads) {
  const size_t count = numbers.size();
  require_shape(codes, {count, words_for(cells.model->n_bits)}, "codes");
  require_shape(terms, {count, 3}, "terms");
  require_shape(lengths, {count}, "lengths");
  const CodedRows rows{{numbers.data(), count},
                       codes.data(),
                       reinterpret_cast<const RowTerms*>(terms.data()),
                       lengths.data()};
  return without_gil(n_threads, [&](Workers& workers) { return cells.appended(rows, workers); });
}

}  // namespace

void bind_cells(py::module_& module) {
  module.attr("LARGEST_IN_FRAME") = kLargestInFrame;
  module.attr("PAIR_BITS") = kPairBits;
  py::class_<CellModel, std::shared_ptr<CellModel>>(module, "CellModel").def(py::init(&make_model));
  py::class_<Cells, std::shared_ptr<Cells>>(module, "Cells")
      .def(py::init(&make_cells))
      .def_readonly("n_rows", &Cells::n_rows)
      .def("saved", saved)
      .def("appended", appended);
}

}  // namespace hashldl
