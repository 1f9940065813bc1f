// Groups of close rows, in memory that grows with the rows and not with the pairs.
//
// Identical rows count as one. If the others have a few pairs each, one join settles everything.
// Otherwise the join is cut short, and each method divides the rows in a way that spares it most
// of the pairs.
#pragma once

#include "duplicates/space.hpp"

namespace hashldl {

enum class Grouping { kLeader, kComponents, kButina };

// Returns each row's leader, by row number. The rows are in order.
std::vector<uint32_t> find_leaders(Space& space, RowList rows, Grouping method);

}  // namespace hashldl
