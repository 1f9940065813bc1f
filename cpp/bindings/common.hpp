// What every binding needs: checked array shapes, and running without the GIL.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "core/parallel.hpp"

namespace hashldl {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline constexpr size_t kAnySize = SIZE_MAX;

// The Python layer gives users the helpful messages. These checks keep the core safe from arrays
// that reach it some other way, such as from a damaged file.
inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

inline void require_shape(const py::array& array, std::initializer_list<size_t> shape,
                          const char* name) {
  bool matches = size_t(array.ndim()) == shape.size();
  py::ssize_t axis = 0;
  for (size_t size : shape) {
    matches = matches && (size == kAnySize || size_t(array.shape(axis)) == size);
    ++axis;
  }
  if (!matches) throw py::value_error(std::string(name) + " has the wrong shape");
}

template <class T>
Array<T> new_array(std::initializer_list<size_t> shape) {
  return Array<T>(std::vector<size_t>(shape));
}

template <class T>
Array<T> zeros(std::initializer_list<size_t> shape) {
  Array<T> array = new_array<T>(shape);
  std::fill_n(array.mutable_data(), array.size(), T{});
  return array;
}

// Releases the GIL for its lifetime. Unlike pybind11's, it is safe while the interpreter exits.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ~ReleasedGil();

  // Throws what a signal's handler raises.
  void check_signals() const;

 private:
  PyThreadState* state_;
};

// The same, for a caller that holds the GIL.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

template <class T>
std::span<const T> span_of(const Array<T>& values) {
  return {values.data(), size_t(values.size())};
}

// Drops a reference from any thread, with or without the GIL.
void release_reference(PyObject* object);

// The array's memory, which then lives as long as the core holds it.
template <class T>
std::shared_ptr<const T[]> shared(const py::array& array) {
  return {static_cast<const T*>(array.data()),
          [owner = array.inc_ref().ptr()](const T*) { release_reference(owner); }};
}

// Calls job(workers) with the GIL released. Ctrl-C cancels it.
template <class Job>
auto without_gil(size_t n_threads, const Job& job) {
  const ReleasedGil released;
  Workers workers(n_threads, [&] { released.check_signals(); });
  return job(workers);
}

// Regaining the GIL from a busy thread takes milliseconds, so a brief job keeps it.
template <class Job>
auto without_gil_unless(bool is_brief, size_t n_threads, const Job& job) {
  if (!is_brief) return without_gil(n_threads, job);
  Workers workers(1);
  return job(workers);
}

// Calls step(first, count) on one thread, for runs of rows that are short enough for Ctrl-C. All
// but the last are a multiple of 64 long.
template <class Step>
void in_steps(size_t n_rows, size_t row_values, const Step& step) {
  constexpr size_t kBriefValues = 1 << 14;
  const size_t length = 64 * (1 + kBriefValues / 16 / (row_values + 1));
  without_gil_unless(n_rows * row_values < kBriefValues, 1, [&](Workers& workers) {
    for (size_t first = 0; first < n_rows; first += length) {
      workers.check_cancelled();
      step(first, std::min(length, n_rows - first));
    }
  });
}

void bind_exits(py::module_& module);
void bind_arrays(py::module_& module);
void bind_graph_passes(py::module_& module);
void bind_averaging(py::module_& module);
void bind_activations(py::module_& module);
void bind_cells(py::module_& module);
void bind_contents(py::module_& module);
void bind_search(py::module_& module);
void bind_duplicates(py::module_& module);
void bind_sign_pass(py::module_& module);
void bind_best_signs(py::module_& module);
void bind_trees(py::module_& module);

}  // namespace hashldl
