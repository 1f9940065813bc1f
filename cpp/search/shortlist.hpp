// The second stage of a search of cells: measuring a query's rows, best estimate first.
#pragma once

#include "core/row_table.hpp"
#include "search/cell_job.hpp"
#include "search/pool.hpp"
#include "search/stopping.hpp"

namespace hashldl {

// Estimates are ranked as keys. A key of 0 is a row that may be the query itself.
inline float float_of(uint32_t key) { return std::bit_cast<float>(float_bits(key)); }
inline uint32_t key_of_float(float value) { return ordered_bits(std::bit_cast<uint32_t>(value)); }

// Up to kRows rows of a cell. A scan's hits are places among a query's runs, kRows to each.
struct RowRun {
  static constexpr size_t kRows = 4096;
  const uint32_t* rows;
  uint32_t rank;  // Of the cell.
};

// One serves many queries in turn, from start() to finish().
class Shortlist {
 public:
  explicit Shortlist(const CellJob& job) : job_(job) {}

  // Takes hits in any order, which with the runs must last until finish().
  void start(std::span<Hit> hits, std::span<const RowRun> runs, CellModel::Conversion);

  // Takes the best estimates for distances.
  void take_estimates();
  void measure_up_to(size_t depth, const double* query);
  // Goes on until the rest should hold at most the share `miss` of the nearest. Returns false if
  // the hits ran out first, or it has measured more than `most`.
  bool measure_enough(const double* query, double miss, double most);
  size_t n_measured() const { return measured_.size(); }

  std::vector<Neighbour> finish(const double* query);

 private:
  const uint32_t* row_of(Hit hit) const {
    return runs_[hit.row / RowRun::kRows].rows + hit.row % RowRun::kRows;
  }
  void sort_more();
  void list_up_to(size_t depth);
  double in_frame(Neighbour found) const;
  bool is_enough(double miss);

  const CellJob& job_;
  std::span<Hit> hits_;
  std::span<const RowRun> runs_;
  CellModel::Conversion from_frame_ = {};
  size_t n_sorted_ = 0, n_read_ = 0, n_fetched_ = 0, n_within_reach_ = 0;
  std::vector<uint64_t> rows_;  // Of the hits that have been read.
  RowTable seen_{0, 1};
  std::vector<Hit> listed_;  // Each row once, with its best estimate.
  std::vector<Neighbour> measured_;
  Errors errors_;
  Selection<uint64_t> nearest_{{1}};
};

}  // namespace hashldl
