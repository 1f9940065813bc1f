// Every close pair, in order.
#pragma once

#include "duplicates/space.hpp"

namespace hashldl {

// The earlier row is first, and pairs go by first and then second row. Throws std::length_error if
// there are over `most`, without having held them.
std::vector<Pair> close_pairs(Space& space, RowList rows, size_t most);

}  // namespace hashldl
