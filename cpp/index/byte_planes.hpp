// The layout in which codes are compared with weights: byte j of all 512 codes lies together.
// The halves of a block are interleaved, so that a register's even bytes are consecutive rows, and
// so are its odd ones.
#pragma once

#include "core/layout.hpp"

namespace hashldl {

extern const Layout kBytePlanes;

}  // namespace hashldl
