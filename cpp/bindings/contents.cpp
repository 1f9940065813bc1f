// Making, changing and reading an index's contents. Ids are handled under the GIL, so that a fork
// never finds their table half changed.
#include <numeric>

#include "bindings/search.hpp"

namespace hashldl {
namespace {

using Ids = Array<int64_t>;

RowIds::Ids span_of(const Ids& ids) { return {ids.data(), size_t(ids.size())}; }

template <class T>
std::shared_ptr<const T[]> shared(const Array<T>& array) {
  return {array.data(), [owner = array.inc_ref().ptr()](const T*) {
            const py::gil_scoped_acquire gil;
            Py_DECREF(owner);
          }};
}

Contents from_arrays(size_t n_bits, bool by_bytes, size_t n_rows, const std::vector<Codes>& blocks,
                     const std::optional<Ids>& ids, uint64_t next_id) {
  const Arrangement arrangement = by_bytes ? Arrangement::kBytes : Arrangement::kBits;
  std::vector<BlockStore::Extent> extents;
  for (const Codes& array : blocks) {
    const size_t n_planes = BlockStore(n_bits, arrangement).n_planes();
    require_shape(array, {kAnySize, n_planes, kPlaneWords}, "blocks");
    extents.push_back({shared(array), size_t(array.shape(0))});
  }
  if (ids) require_shape(*ids, {n_rows}, "ids");
  return {{n_bits, arrangement, n_rows, extents},
          {n_rows, ids ? shared(*ids) : nullptr, next_id, check_signals}};
}

std::vector<Codes> blocks_of(const py::object& self) {
  const BlockStore& store = self.cast<const Contents&>().store;
  std::vector<Codes> arrays;
  for (const auto& [blocks, n_blocks] : store.extents()) {
    arrays.emplace_back(std::vector{n_blocks, store.n_planes(), kPlaneWords}, blocks.get(), self);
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

void check_new(const Contents& contents, size_t count, const std::optional<Ids>& ids) {
  if (!ids) return contents.ids.check_automatic(count);
  if (size_t(ids->size()) != count) {
    throw py::value_error(
        py::str("there are {:,} rows to add, but {:,} ids").format(count, ids->size()));
  }
  contents.ids.check_new(span_of(*ids));
}

// Returns the new contents and the new rows' ids.
std::pair<Contents, Ids> added(const Contents& contents, const Codes& codes,
                               const std::optional<Ids>& given, size_t n_threads) {
  const size_t count = count_codes(contents.store, codes);
  check_new(contents, count, given);
  Ids ids = given ? *given : Ids(count);
  if (!given) std::iota(ids.mutable_data(), ids.mutable_data() + count, contents.ids.next_id());
  BlockStore store = without_gil_unless(count <= kBlockRows, n_threads, [&](Workers& workers) {
    return contents.store.appended(codes.data(), count, workers);
  });
  return {{std::move(store), contents.ids.added(span_of(ids), !given)}, std::move(ids)};
}

Contents compacted(const Contents& contents) {
  const uint64_t* present = contents.ids.present();
  if (!present) return {contents.store, contents.ids};
  return {without_gil_unless(
              contents.store.n_blocks() <= 1, 1,
              [&](Workers& workers) { return contents.store.filtered(present, workers); }),
          contents.ids.compacted()};
}

Codes mask_of(const Contents& contents, const Ids& ids) {
  auto mask = zeros<uint64_t>({contents.ids.mask_words()});
  contents.ids.mark(span_of(ids), mask.mutable_data());
  return mask;
}

Codes get(const Contents& contents, const Ids& ids) {
  const size_t count = ids.size();
  const auto rows = allocate<uint32_t>(count);
  contents.ids.find(span_of(ids), rows.get());
  auto codes = new_array<uint64_t>({count, words_for(contents.store.n_bits())});
  uint64_t* out = codes.mutable_data();
  without_gil_unless(count <= kBlockRows, 1, [&](Workers& workers) {
    contents.store.read({rows.get(), count}, workers, out);
  });
  return codes;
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
  py::class_<Contents>(module, "Contents")
      .def(py::init(&from_arrays), arg("n_bits"), arg("by_bytes") = false, arg("n_rows") = 0,
           arg("blocks") = py::tuple(), arg("ids").noconvert() = py::none(), arg("next_id") = 0)
      .def_readwrite("vectors", &Contents::vectors)
      .def_property_readonly("n_bits", [](const Contents& c) { return c.store.n_bits(); })
      .def_property_readonly("n_rows", [](const Contents& c) { return c.store.n_rows(); })
      .def_property_readonly("n_present", [](const Contents& c) { return c.ids.n_present(); })
      .def_property_readonly("next_id", [](const Contents& c) { return c.ids.next_id(); })
      .def_property_readonly("ids", stored_ids)
      .def("blocks", blocks_of)
      .def("present_rows", present_rows)
      .def("contains", [](const Contents& c, int64_t id) { return c.ids.contains(id); })
      .def("check_new", check_new)
      .def("added", added)
      .def("without",
           [](const Contents& c, const Ids& ids) {
             return Contents{c.store, c.ids.without(span_of(ids)), c.vectors};
           })
      .def("compacted", compacted)
      .def("mask_of", mask_of)
      .def("get", get);
}

}  // namespace hashldl
