#include "bindings/common.hpp"
#include "core/codes.hpp"
#include "simd/dispatch.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace hashldl;
  if (const char* forced = std::getenv("HASHLDL_SIMD"); forced && *forced) set_simd_level(forced);

  module.attr("MAX_BITS") = kMaxBits;
  module.def("simd_level", simd_level_name,
             "Name the kernels in use: 'portable', 'avx2', 'avx512' or 'neon'.");
  module.def("supported_simd_levels", supported_simd_levels);
  module.def("set_simd_level", set_simd_level);

  bind_exits(module);
  bind_arrays(module);
  bind_graph_passes(module);
  bind_averaging(module);
  bind_cells(module);
  bind_contents(module);
  bind_search(module);
  bind_duplicates(module);
  bind_sign_pass(module);
  bind_activations(module);
  bind_best_signs(module);
  bind_trees(module);
}
