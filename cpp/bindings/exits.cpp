// Letting the process exit with its own status while other threads are still at work.
#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "bindings/common.hpp"

namespace hashldl {
namespace {

std::atomic<bool> is_blas_busy{false};

}  // namespace

ReleasedGil::~ReleasedGil() { PyEval_RestoreThread(state_); }

void ReleasedGil::check_signals() const {
  PyEval_RestoreThread(state_);
  std::optional<py::error_already_set> error;
  if (PyErr_CheckSignals() != 0) error.emplace();
  PyEval_SaveThread();
  if (error) throw *error;
}

void release_reference(PyObject* object) {
  if (!Py_IsInitialized()) return;
  const PyGILState_STATE before = PyGILState_Ensure();
  Py_DECREF(object);
  PyGILState_Release(before);
}

void bind_exits(py::module_& module) {
  module.def("set_blas_busy", [](bool is_busy) { is_blas_busy = is_busy; });
#if defined(__GLIBC__)
  // OpenBLAS unmaps its buffers as it is unloaded, and a thread that is using them then crashes.
  // Python has finished by now, so all that is skipped is the libraries' own tidying.
  on_exit(
      [](int status, void*) {
        if (!is_blas_busy) return;
        std::fflush(nullptr);
        std::_Exit(status);
      },
      nullptr);
#endif
}

}  // namespace hashldl
