// A search that checks itself. A query scans cells, nearest first, and then measures the rows with
// the best estimates. Each stage goes on until stopping.hpp says that it has gone far enough.
#pragma once

#include "index/contents.hpp"
#include "search/vector_scanner.hpp"

namespace hashldl {

struct CellEffort {
  // How many cells to scan, as a multiple of the typical rank of those with the best estimates.
  double breadth;
  // If positive, queries that are like the rows go mostly by this instead. See stopping.hpp.
  double margin;
  // That suits ten neighbours among `n_rows`, most of which lie in so many cells.
  double usual_cells, n_rows;
  // Measuring goes on until the rows that are left should hold at most this share of the nearest.
  double miss;
  // A query that would cost more than about this share of an exact search has one instead.
  double budget;
  // A query whose nearest centre is farther than this, in the frame, is unlike the rows.
  double strange;
  // Measures just this many rows instead. With 0, distances are estimates.
  std::optional<size_t> fixed_depth;
};

// k is at most the number of candidates. `costs` may be null, or gets each query's cost as a share
// of an exact search's. No result depends on the other queries or on the threads.
void search_cells(const Cells& cells, const Candidates& candidates, const VectorQueries& exact,
                  size_t k, const CellEffort& effort, Workers& workers,
                  const Deliver<uint64_t>& deliver, double* costs);

}  // namespace hashldl
