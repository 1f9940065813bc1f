// Binary codes as a Space.
#pragma once

#include "duplicates/space.hpp"
#include "search/code_probes.hpp"

namespace hashldl {

std::unique_ptr<Space> code_space(const BlockStore& store, CodeMetric metric, double radius,
                                  Workers& workers);

}  // namespace hashldl
