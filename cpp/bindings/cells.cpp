// Making, filling and saving an index's cells.
#include "bindings/contents.hpp"
#include "bindings/rows.hpp"
#include "index/cell_encoder.hpp"
#include "search/stopping.hpp"

namespace hashldl {
namespace {

std::shared_ptr<Centres> make_centres(const std::vector<double>& mean, double scale,
                                      const Array<float>& centres, const Array<float>& stretches,
                                      std::shared_ptr<Centres> districts,
                                      const std::vector<uint32_t>& sizes, size_t n_homes) {
  require_shape(centres, {kAnySize, mean.size()}, "centres");
  require(centres.size() && stretches.size() <= centres.shape(0), "there are too few centres");
  const auto is_in_frame = [](float value) { return std::abs(value) <= 2 * kLargestInFrame; };
  require(std::ranges::all_of(span_of(centres), is_in_frame), "a centre is out of range");
  const auto is_stretch = [](float value) { return value >= 1 && value <= 100; };
  require(std::ranges::all_of(span_of(stretches), is_stretch), "a stretch is out of range");
  if (districts) {
    require(districts->n_features == mean.size() && !districts->districts.centres &&
                sizes.size() == 2 * districts->count && n_homes >= 2 && n_homes <= districts->count,
            "the districts do not match the centres");
    size_t n_near = 0, n_remote = 0;
    for (size_t i = 0; i < sizes.size(); i += 2) {
      require(sizes[i] || sizes[i + 1], "a district is empty");
      n_near += sizes[i], n_remote += sizes[i + 1];
    }
    require(n_near == size_t(stretches.size()) && n_near + n_remote == size_t(centres.shape(0)),
            "the districts do not match the centres");
  }
  return std::make_shared<Centres>(mean, scale, span_of(centres), span_of(stretches),
                                   Districts{districts, sizes, n_homes});
}

// Returns each row's cells, and its squared distance from the first.
py::tuple place_rows(const Centres& centres, const py::array& X, size_t n_copies,
                     size_t n_threads) {
  require(n_copies == 1 || (n_copies == 2 && centres.count > 1), "rows cannot have so many cells");
  const VectorStore store(rows_of(X, centres.n_features), centres.n_features);
  const Placing placing = without_gil(n_threads, [&](Workers& workers) {
    return place(centres, {store, 0, false}, n_copies, workers);
  });
  return py::make_tuple(Array<uint32_t>({store.n_rows(), n_copies}, placing.cells.data()),
                        Array<float>(store.n_rows(), placing.squares.data()));
}

// Returns each row's cell and its squared distance from it, and the sum of each cell's rows.
py::tuple gather_rows(const Centres& centres, const py::array& X, size_t n_threads) {
  const VectorStore store(rows_of(X, centres.n_features), centres.n_features);
  auto sums = zeros<float>({centres.count, centres.n_features});
  float* sum_data = sums.mutable_data();
  const Placing placing = without_gil(n_threads, [&](Workers& workers) {
    const RowsToPlace rows{store, 0, false};
    Placing placing = place(centres, rows, 1, workers);
    add_to_cells(centres, rows, placing.cells.data(), workers, sum_data);
    return placing;
  });
  return py::make_tuple(Array<uint32_t>(store.n_rows(), placing.cells.data()),
                        Array<float>(store.n_rows(), placing.squares.data()), sums);
}

std::shared_ptr<CellModel> make_model(std::shared_ptr<Centres> centres,
                                      const Array<float>& components, bool by_product,
                                      size_t n_copies) {
  require_shape(components, {kAnySize, centres->n_features}, "components");
  require(components.size() && size_t(components.shape(0)) <= kMaxSigns, "codes have a bad length");
  require(!(by_product && centres->districts.centres), "products cannot have districts");
  require(n_copies == 1 || (n_copies == 2 && centres->count > 1), "rows cannot have so many cells");
  return std::make_shared<CellModel>(centres, span_of(components), by_product, n_copies);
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

// Returns the cells with all the rows of the contents in them.
Cells appended(const CellEncoder& encoder, const Cells& cells, const Contents& contents,
               bool by_angle, size_t n_threads) {
  require(cells.model == encoder.model() && contents.vectors &&
              contents.vectors->n_features() == cells.model->n_features &&
              cells.n_rows <= contents.vectors->n_rows(),
          "the cells do not match the vectors");
  return without_gil(n_threads, [&](Workers& workers) {
    return encoder.appended(cells, *contents.vectors, by_angle, workers);
  });
}

}  // namespace

void bind_cells(py::module_& module) {
  module.attr("LARGEST_IN_FRAME") = kLargestInFrame;
  module.attr("MARGIN_NARROWING") = kMarginNarrowing;
  module.attr("PAIR_BITS") = kPairBits;
  py::class_<Centres, std::shared_ptr<Centres>>(module, "Centres")
      .def(py::init(&make_centres))
      .def("place", place_rows)
      .def("gather", gather_rows);
  py::class_<CellModel, std::shared_ptr<CellModel>>(module, "CellModel").def(py::init(&make_model));
  py::class_<Cells, std::shared_ptr<Cells>>(module, "Cells")
      .def(py::init(&make_cells))
      .def_readonly("n_rows", &Cells::n_rows)
      .def("saved", saved);
  py::class_<CellEncoder>(module, "CellEncoder")
      .def(py::init<std::shared_ptr<CellModel>>())
      .def("appended", appended);
}

}  // namespace hashldl
