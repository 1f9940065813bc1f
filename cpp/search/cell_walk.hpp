// One query's way through the cells, in rounds, so that a batch can share each cell that it visits.
#pragma once

#include "search/cell_search.hpp"
#include "search/stopping.hpp"

namespace hashldl {

// What all the queries of a search share.
struct CellJob {
  CellJob(const Cells& cells, const Candidates& candidates, const VectorQueries& exact,
          const Scanner<uint64_t>& exact_scanner, size_t k, const CellEffort& effort,
          Workers& workers);

  // False where even an easy query would pass its budget, as under a narrow filter.
  bool is_worthwhile() const;

  const Cells& cells;
  const CellModel& model;
  const Candidates& candidates;
  const VectorQueries& exact;
  const size_t k;
  const CellEffort& effort;
  Workers& workers;
  const size_t n_witnesses;  // The best estimates, which the choice of cells is judged by.
  // Rough costs in nanoseconds.
  const double per_start, per_cell, per_tables, per_strip, per_measure, per_exact_search;
};

class CellWalk {
 public:
  // Scans the nearest few cells. The arrays are as CellModel gives them, and must outlive this.
  CellWalk(const CellJob& job, const double* query, float length, const float* weights,
           const float* to_centres);

  // Returns the ranks of the cells to scan next, in any order. None ends the scanning.
  RowRange next_round();
  uint32_t cell_at(size_t rank) const { return order_[rank].row; }
  void prefetch(size_t rank) const;
  void scan(size_t rank);

  // Returns the nearest rows, or nothing if the query is past its budget.
  std::optional<std::vector<Neighbour>> finish();
  // As a share of an exact search's.
  double cost() const { return std::min(spent_ / job_.per_exact_search, effort_.budget); }

 private:
  struct Strip {
    const uint32_t* rows;
    uint32_t rank;  // Of its cell.
  };

  bool is_within_budget() const { return spent_ <= effort_.budget * job_.per_exact_search; }
  void rank_cells(size_t count);
  RowRange plan(size_t n_cells);
  void scan_planned();
  bool is_home(size_t rank) const;
  Tables tables_for(size_t cell);
  uint32_t row_of(Hit hit) const;
  void pool_at_least(size_t depth);
  bool measure_enough(Selection<uint64_t>& nearest);
  bool has_measured_enough(Selection<uint64_t>& nearest) const;
  double estimate_of(Hit hit) const;

  const CellJob& job_;
  CellEffort effort_;
  const double* query_;
  const float length_;
  const float *weights_, *to_centres_;
  double spent_;
  CellModel::Conversion from_frame_;

  std::vector<Hit> order_;              // The nearest cells.
  std::vector<uint32_t> first_strips_;  // Of each cell that is planned.
  std::vector<Strip> strips_;
  std::vector<uint8_t> entries_;
  std::optional<Tables> shared_tables_;

  // The best estimates. A hit's row is its place among the strips, which says where it was found.
  std::optional<Selection<uint32_t>> pool_;
  size_t n_within_reach_ = 0;
  std::vector<Hit> ranked_;
  bool ranks_all_ = false;
  std::vector<Neighbour> measured_;
};

}  // namespace hashldl
