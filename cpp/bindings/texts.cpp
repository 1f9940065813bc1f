#include "bindings/texts.hpp"

#include "core/buffer.hpp"
#include "index/texts.hpp"

namespace hashldl {
namespace {

constexpr size_t kPollInterval = 1 << 18;

Texts from_arrays(const Array<int64_t>& offsets, const Array<uint8_t>& data) {
  require(offsets.ndim() == 1 && offsets.size() > 0, "the text ids have no offsets");
  return {size_t(offsets.size() - 1), shared<int64_t>(offsets), size_t(data.size()),
          shared<char>(data)};
}

std::string_view utf8_of(py::handle item) {
  if (!PyUnicode_Check(item.ptr())) {
    throw py::value_error(
        py::str("ids must be all 64-bit integers or all text, but one is {!r:.50}").format(item));
  }
  Py_ssize_t size;
  const char* bytes = PyUnicode_AsUTF8AndSize(item.ptr(), &size);
  if (bytes) return {bytes, size_t(size)};
  PyErr_Clear();
  throw py::value_error(py::str("id {!a} is not valid Unicode").format(item));
}

// A tuple cannot change between the two passes.
Texts from_strings(const py::tuple& strings) {
  const size_t count = strings.size();
  const auto offsets = zeroed<int64_t>(count + 1);
  for (size_t i = 0; i < count; ++i) offsets[i + 1] = offsets[i] + utf8_of(strings[i]).size();
  const auto bytes = allocate<char>(offsets[count] + 1);
  for (size_t i = 0; i < count; ++i) std::ranges::copy(utf8_of(strings[i]), &bytes[offsets[i]]);
  return {count, offsets, size_t(offsets[count]), bytes};
}

// Returns an array of strings in the shape of `places`.
py::array take(const Texts& texts, const Array<int64_t>& places) {
  py::array strings(py::dtype("O"), std::vector(places.shape(), places.shape() + places.ndim()));
  auto** items = static_cast<PyObject**>(strings.mutable_data());
  for (size_t i = 0, count = places.size(); i < count; ++i) {
    const std::string_view text = texts[places.data()[i]];
    PyObject* string = PyUnicode_DecodeUTF8(text.data(), text.size(), nullptr);
    if (!string) throw py::error_already_set();
    Py_XSETREF(items[i], string);
    if ((i + 1) % kPollInterval == 0) check_signals();
  }
  return strings;
}

py::tuple arrays_of(const py::object& self) {
  const Texts& texts = self.cast<const Texts&>();
  const auto* bytes = reinterpret_cast<const uint8_t*>(texts.bytes());
  return py::make_tuple(Array<int64_t>(texts.size() + 1, texts.offsets(), self),
                        Array<uint8_t>(texts.n_bytes(), bytes, self));
}

}  // namespace

void bind_texts(py::module_& module) {
  py::class_<Texts>(module, "Texts")
      .def(py::init(&from_arrays))
      .def_static("of", from_strings)
      .def("__len__", &Texts::size)
      .def("take", take)
      .def("arrays", arrays_of);
}

}  // namespace hashldl
