// Making, changing and reading an index's contents. Ids are looked up under the GIL, so that a fork
// never finds their table half changed.
#include "bindings/contents.hpp"

#include <algorithm>
#include <numeric>
#include <variant>

#include "bindings/texts.hpp"

namespace hashldl {
namespace {

constexpr const char* kElementNames[] = {"uint8", "float16", "float32", "float64"};

using AnyIds = std::variant<Texts, Ids>;

// A text that is not in the index throws, or else becomes an integer that is not.
Ids as_integers(const Contents& contents, const AnyIds& given, bool may_be_missing) {
  const Texts* texts = std::get_if<Texts>(&given);
  if (!texts) return std::get<Ids>(given);
  Ids ids(texts->size());
  contents.ids.find(*texts, ids.mutable_data());
  for (size_t i = 0; i < texts->size() && !may_be_missing; ++i) {
    if (ids.data()[i] < 0) throw MissingId((*texts)[i]);
  }
  return ids;
}

VectorStore::Segment segment_of(const py::array& vectors, size_t n_features) {
  require_shape(vectors, {kAnySize, n_features}, "vectors");
  require(vectors.flags() & py::array::c_style, "vectors must be C-ordered");
  for (int i = 0; i < 4; ++i) {
    if (!vectors.dtype().equal(py::dtype(kElementNames[i]))) continue;
    return {shared<char>(vectors), Element(i), size_t(vectors.shape(0))};
  }
  throw py::value_error("vectors must be uint8 or floats");
}

Contents from_ids(size_t n_rows, const std::optional<Ids>& ids, uint64_t next_id,
                  const std::optional<Texts>& texts) {
  if (texts) {
    require(!ids && texts->size() == n_rows, "each row needs one id");
    return {{*texts, check_signals}};
  }
  if (ids) require_shape(*ids, {n_rows}, "ids");
  return {{n_rows, ids ? shared<int64_t>(*ids) : nullptr, next_id, check_signals}};
}

Contents with_codes(Contents contents, size_t n_bits, bool by_bytes,
                    const std::vector<Codes>& blocks) {
  const Arrangement arrangement = by_bytes ? Arrangement::kBytes : Arrangement::kBits;
  const size_t n_planes = BlockStore(n_bits, arrangement).n_planes();
  std::vector<BlockStore::Extent> extents;
  for (const Codes& array : blocks) {
    require_shape(array, {kAnySize, n_planes, kPlaneWords}, "blocks");
    extents.push_back({shared<uint64_t>(array), size_t(array.shape(0))});
  }
  contents.codes.emplace(n_bits, arrangement, contents.ids.n_rows(), extents);
  return contents;
}

Contents with_vectors(Contents contents, size_t n_features,
                      const std::vector<py::array>& segments) {
  require(n_features > 0, "vectors need a feature");
  VectorStore store(n_features);
  for (const py::array& rows : segments)
    store = store.appended(segment_of(rows, n_features), false);
  require(store.n_rows() == contents.ids.n_rows(), "the vectors do not match the row count");
  contents.vectors = std::move(store);
  return contents;
}

// Gives every row a code for weights to score, as words.
Contents with_records(Contents contents, size_t n_bits, const Codes& records) {
  const BlockStore empty(n_bits, Arrangement::kBytes);
  require(count_codes(empty, records) == contents.ids.n_rows(), "each row needs a code");
  contents.codes = without_gil(1, [&](Workers& workers) {
    return empty.appended(records.data(), records.shape(0), workers);
  });
  return contents;
}

Contents with_cells(Contents contents, std::shared_ptr<Cells> cells) {
  require(contents.vectors && contents.vectors->n_features() == cells->model->n_features &&
              cells->n_rows <= contents.ids.n_rows(),
          "the cells do not match the vectors");
  contents.cells = std::move(cells);
  return contents;
}

// That of the newest vectors, or the narrowest.
py::dtype vector_type(const Contents& contents) {
  const auto& segments = contents.vectors.value().segments();
  return py::dtype(kElementNames[segments.empty() ? 0 : static_cast<int>(segments.back().element)]);
}

std::vector<Codes> blocks_of(const py::object& self) {
  const BlockStore& store = self.cast<const Contents&>().codes.value();
  std::vector<Codes> arrays;
  for (const auto& [blocks, n_blocks] : store.extents()) {
    arrays.emplace_back(std::vector{n_blocks, store.n_planes(), kPlaneWords}, blocks.get(), self);
  }
  return arrays;
}

std::optional<std::vector<py::array>> segments_of(const py::object& self) {
  const auto& store = self.cast<const Contents&>().vectors;
  if (!store) return std::nullopt;
  std::vector<py::array> arrays;
  for (const VectorStore::Segment& segment : store->segments()) {
    arrays.emplace_back(py::dtype(kElementNames[static_cast<int>(segment.element)]),
                        std::vector{segment.n_rows, store->n_features()}, segment.values.get(),
                        self);
  }
  return arrays;
}

std::optional<Ids> stored_ids(const py::object& self) {
  const RowIds& ids = self.cast<const Contents&>().ids;
  if (!ids.ids()) return std::nullopt;
  return Ids(ids.n_rows(), ids.ids(), self);
}

Ids present_rows(const Contents& contents) {
  Ids rows(contents.ids.n_present());
  contents.ids.list_present(rows.mutable_data());
  return rows;
}

void check_new(const Contents& contents, size_t count, const std::optional<AnyIds>& ids) {
  if (!ids) return contents.ids.check_automatic(count);
  const size_t n_ids = std::visit([](const auto& some) { return size_t(some.size()); }, *ids);
  if (n_ids != count) {
    throw py::value_error(py::str("there are {:,} rows to add, but {:,} ids").format(count, n_ids));
  }
  if (const Texts* texts = std::get_if<Texts>(&*ids)) return contents.ids.check_new(*texts);
  contents.ids.check_new(span_of(std::get<Ids>(*ids)));
}

// Returns the new contents and the new rows' integer ids.
std::pair<Contents, Ids> added(const Contents& contents, const std::optional<Codes>& codes,
                               const std::optional<AnyIds>& given, size_t n_threads,
                               const std::optional<py::array>& vectors, bool copy) {
  require(bool(codes) == bool(contents.codes) && bool(vectors) == bool(contents.vectors),
          "the rows are not of the kind that the index holds");
  const Ids* integers = given ? std::get_if<Ids>(&*given) : nullptr;
  NewRows rows{{}, !integers, codes ? codes->data() : nullptr, {}, copy};
  if (vectors) rows.vectors = segment_of(*vectors, contents.vectors->n_features());
  const size_t count = codes ? count_codes(*contents.codes, *codes) : rows.vectors.n_rows;
  require(!vectors || rows.vectors.n_rows == count, "the vectors do not match the codes");
  check_new(contents, count, given);
  Ids ids = integers ? *integers : Ids(count);
  if (!integers) std::iota(ids.mutable_data(), ids.mutable_data() + count, contents.ids.next_id());
  rows.ids = span_of(ids);
  const auto add = [&](Workers& workers) { return contents.added(rows, workers); };
  Contents grown = without_gil_unless(count <= kBlockRows, n_threads, add);
  if (given && !integers) grown.ids = grown.ids.named(std::get<Texts>(*given));
  return {std::move(grown), std::move(ids)};
}

// Returns the integer ids of those that are present.
Ids present_among(const Contents& contents, const AnyIds& given) {
  const Ids ids = as_integers(contents, given, true);
  std::vector<int64_t> present;
  for (const int64_t id : span_of(ids)) {
    if (contents.ids.contains(id)) present.push_back(id);
  }
  return Ids(present.size(), present.data());
}

Contents without(const Contents& contents, const AnyIds& ids) {
  return contents.without(span_of(as_integers(contents, ids, false)));
}

Contents compacted(const Contents& contents) {
  return without_gil_unless(contents.ids.n_rows() <= kBlockRows, 1,
                            [&](Workers& workers) { return contents.compacted(workers); });
}

Searchable searchable(std::shared_ptr<const Contents> contents,
                      const std::optional<AnyIds>& allowed) {
  const RowIds& ids = contents->ids;
  if (!allowed) return {std::move(contents), ids.candidates()};
  return {contents, ids.candidates(span_of(as_integers(*contents, *allowed, true)))};
}

Searchable searchable_where(std::shared_ptr<const Contents> contents, const Array<bool>& flags) {
  require_shape(flags, {contents->ids.n_present()}, "flags");
  return {contents, contents->ids.candidates(flags.data())};
}

Array<uint32_t> rows_of_ids(const Contents& contents, const AnyIds& given) {
  const Ids ids = as_integers(contents, given, false);
  Array<uint32_t> rows(ids.size());
  contents.ids.find(span_of(ids), rows.mutable_data());
  return rows;
}

Codes read_codes(const Contents& contents, const Array<uint32_t>& rows) {
  const BlockStore& store = codes_of(contents, Arrangement::kBits);
  const size_t count = rows.size();
  auto codes = new_array<uint64_t>({count, words_for(store.n_bits())});
  uint64_t* out = codes.mutable_data();
  without_gil_unless(count <= kBlockRows, 1,
                     [&](Workers& workers) { store.read({rows.data(), count}, workers, out); });
  return codes;
}

// In float32, unless that would lose anything.
py::array read_vectors(const Contents& contents, const Array<uint32_t>& rows) {
  const VectorStore& store = contents.vectors.value();
  const size_t width = store.n_features();
  const bool needs_double =
      std::ranges::count(store.segments(), Element::kFloat64, &VectorStore::Segment::element);
  const auto read = [&]<class T>(T) -> py::array {
    auto vectors = new_array<T>({size_t(rows.size()), width});
    T* out = vectors.mutable_data();
    std::vector<double> values(width);
    in_steps(rows.size(), width, [&](size_t first, size_t count) {
      for (const uint32_t row : std::span(rows.data() + first, count)) {
        require(row < store.n_rows(), "a row is past the end of the index");
        store.read(row, values.data());
        out = std::copy(values.begin(), values.end(), out);
      }
    });
    return vectors;
  };
  return needs_double ? read(0.0) : read(0.0f);
}

}  // namespace

void bind_contents(py::module_& module) {
  using py::arg;
  module.attr("MAX_ROWS") = kMaxRows;
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(error);
    } catch (const MissingId& missing) {
      py::set_error(PyExc_KeyError, missing.what());
    }
  });
  bind_texts(module);
  py::class_<Searchable>(module, "Searchable")
      .def("__len__", [](const Searchable& s) { return s.rows.count; })
      .def_property_readonly("contents", [](const Searchable& s) {
        return std::const_pointer_cast<Contents>(s.contents);
      });
  py::class_<Contents, std::shared_ptr<Contents>>(module, "Contents")
      .def(py::init(&from_ids), arg("n_rows") = 0, arg("ids").noconvert() = py::none(),
           arg("next_id") = 0, arg("texts") = py::none())
      .def("with_codes", with_codes, arg("n_bits"), arg("by_bytes") = false,
           arg("blocks") = py::tuple())
      .def("with_vectors", with_vectors, arg("n_features"), arg("segments") = py::tuple())
      .def_property_readonly("n_rows", [](const Contents& c) { return c.ids.n_rows(); })
      .def_property_readonly("n_present", [](const Contents& c) { return c.ids.n_present(); })
      .def_property_readonly("next_id", [](const Contents& c) { return c.ids.next_id(); })
      .def_property_readonly("ids", stored_ids)
      .def_property_readonly("texts", [](const Contents& c) { return c.ids.texts(); })
      .def("blocks", blocks_of)
      .def("segments", segments_of)
      .def("present_rows", present_rows)
      .def("present_among", present_among)
      .def("check_new", check_new)
      .def("added", added, arg("codes"), arg("ids"), arg("n_threads"), arg("vectors") = py::none(),
           arg("copy") = true)
      .def("without", without)
      .def("compacted", compacted)
      .def("searchable", searchable, arg("allowed") = py::none())
      .def("searchable_where", searchable_where)
      .def("rows_of", rows_of_ids)
      .def("read_codes", read_codes)
      .def("read_vectors", read_vectors)
      .def("ids_only", [](const Contents& c) { return Contents{c.ids}; })
      .def("vectors_only", [](const Contents& c) { return Contents{c.ids, {}, c.vectors}; })
      .def("with_records", with_records)
      .def_property_readonly(
          "n_features", [](const Contents& c) { return c.vectors ? c.vectors->n_features() : 0; })
      .def_property_readonly("vector_type", vector_type)
      .def_property_readonly(
          "cells", [](const Contents& c) { return std::const_pointer_cast<Cells>(c.cells); })
      .def("with_cells", with_cells);
}

}  // namespace hashldl
