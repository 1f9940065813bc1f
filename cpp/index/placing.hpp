// Choosing the cells that rows lie in.
#pragma once

#include "index/centres.hpp"
#include "index/vector_store.hpp"

namespace hashldl {

// The last rows of a store, from `first` on. For cosine, they are read at length 1.
struct RowsToPlace {
  const VectorStore& store;
  size_t first;
  bool by_angle;

  size_t size() const { return store.n_rows() - first; }
  // Puts some of them in the frame, `width` apart.
  void read(const Centres& centres, size_t begin, size_t count, float* out) const;
};

struct Placing {
  std::vector<uint32_t> cells;  // One or two for each row, of which the first is the nearest.
  std::vector<float> squares;   // Of each row's distance from that centre, as stretched.
};

// Two copies need two centres.
Placing place(const Centres& centres, const RowsToPlace& rows, size_t n_copies, Workers& workers);
// Adds each row, in the frame, to the n_features sums of its one cell.
void add_to_cells(const Centres& centres, const RowsToPlace& rows, const uint32_t* cells,
                  Workers& workers, float* sums);

}  // namespace hashldl
