// What all the queries of a search of cells share, and what its steps cost.
#pragma once

#include "search/cell_search.hpp"

namespace hashldl {

struct CellJob {
  CellJob(const Cells& cells, const Candidates& candidates, const VectorQueries& exact,
          const Scanner<uint64_t>& exact_scanner, size_t k, const CellEffort& effort,
          Workers& workers);

  // False where even an easy query would pass its budget, as under a narrow filter.
  bool is_worthwhile() const;
  // How many of the best estimates a query keeps at first.
  size_t pool_size(const CellEffort& effort) const;

  const Cells& cells;
  const CellModel& model;
  const Candidates& candidates;
  const VectorQueries& exact;
  const CellKernels& kernels = cell_kernels();
  const size_t k;
  const CellEffort& effort;
  Workers& workers;
  const size_t n_witnesses;  // The best estimates, which the choice of cells is judged by.
  // How many times as many rows as in the calibration would lie within a query's last neighbour.
  const double depth;
  const double margin;       // As the effort's, but for that depth.
  const size_t usual_cells;  // Likewise.
  // Rough costs in nanoseconds.
  const double per_centre, per_start, per_cell, per_tables, per_strip, per_measure,
      per_exact_search;
  const double leeway;  // Beyond its budget, that a query may spend to avoid an exact search.
};

}  // namespace hashldl
