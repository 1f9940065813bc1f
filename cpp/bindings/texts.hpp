// Text ids as Python's strings, and as the two arrays that files hold.
#pragma once

#include "bindings/common.hpp"

namespace hashldl {

void bind_texts(py::module_& module);

}  // namespace hashldl
