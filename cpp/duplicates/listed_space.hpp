// A Space in which an approximate search has listed the close pairs of most rows. The others are
// crowded: they have too many to list, and pairs of two such rows are found exactly.
#pragma once

#include <memory>

#include "duplicates/space.hpp"

namespace hashldl {

// The lists give the two rows of each pair, each pair once. Those that are not close, or are both
// crowded, are dropped. `is_crowded` has a flag for each row, and must outlive the result.
std::unique_ptr<Space> listed_space(std::unique_ptr<Space> exact, RowList firsts, RowList seconds,
                                    const bool* is_crowded);

}  // namespace hashldl
