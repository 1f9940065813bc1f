// One query's way through the cells, in rounds, so that a batch can share each cell that it visits.
#pragma once

#include "core/buffer.hpp"
#include "index/centre_comparer.hpp"
#include "search/cell_job.hpp"
#include "search/pool.hpp"
#include "search/shortlist.hpp"

namespace hashldl {

// What the walks of one batch use in turn.
struct WalkRoom {
  WalkRoom(const CellJob& job, size_t arena_bytes);

  std::shared_ptr<char[]> first_block;
  std::pmr::monotonic_buffer_resource arena;  // For what each walk keeps between rounds.
  std::vector<double> query;
  Scratch<Hit> cells;
  std::vector<bool> is_kept;  // For each cell, while a walk ranks them again.
  std::shared_ptr<uint8_t[]> own_entries;
  Shortlist shortlist;
};

// A round is: rank_cells() if the walk lacks_cells(), scan() for each visit of plan() in any order,
// and advance().
class alignas(kCacheLine) CellWalk {
 public:
  CellWalk(const CellJob& job, WalkRoom& room, size_t query);

  void prefetch_query() const;
  // Writes the query in the frame.
  void to_frame(float* out);
  bool lacks_cells() const;
  size_t cells_to_compare() const;
  // Takes the query in the frame, and its comparison with the centres.
  void rank_cells(const float* framed, CentreResults to_centres);
  // Takes its weights as CellModel::weigh_roughly() gives them, once.
  void fill_tables(const float* weights, float step);
  // After each ranking, it may need them as CellModel::weigh() does.
  bool lacks_exact_weights() const;
  void keep_exact_weights(const float* weights);

  struct Visit {
    CellWalk* walk;
    uint32_t cell, rank, first_place;
    float to_centre;
  };
  // Appends the cells to scan in this round.
  void plan(std::pmr::vector<Visit>& visits);
  // Fetches what scan() reads, beside the first two cache lines of the walk itself.
  void prefetch_state() const;
  // Fetches what plan() and advance() read.
  void prefetch_lists() const;
  // Meanwhile it fetches the bytes `ahead`.
  void scan(const Visit& visit, std::span<const uint8_t> ahead);
  // Chooses the next cells or, if there are none, measures rows. Returns whether it goes on.
  bool advance();

  // About what its next round will take.
  size_t bytes_wanted() const { return 100 * n_wanted_ + 20 * pool_.k(); }
  size_t query() const { return query_; }
  // The nearest rows, or nothing if the query went past its budget.
  std::optional<std::vector<Neighbour>> found;
  // As a share of an exact search's.
  double cost() const { return std::min(spent_ / job_.per_exact_search, effort_.budget); }

 private:
  double unspent() const { return effort_.budget * job_.per_exact_search + leeway_ - spent_; }
  bool is_within_budget() const { return unspent() >= 0; }
  void note_if_strange(float to_centre);
  size_t cells_to_rank() const;
  std::span<Hit> nearest_cells(CentreResults to_centres, size_t count);
  void rank_first(const float* framed, CentreResults to_centres, float to_home);
  void rank_again(CentreResults to_centres);
  float to_centre(size_t rank) const;
  size_t count_within_margin(float witness) const;
  bool goes_by_margin() const { return job_.margin > 0 && !is_stranger_; }
  size_t count_wanted_cells();
  bool measure();

  // What a scan reads comes first.
  const float* weights_ = nullptr;
  uint8_t* entries_;
  const CellJob& job_;
  Tables tables_ = {};
  uint32_t n_homes_ = 0;  // The first cells, in any of which the query itself would lie.
  float length_ = 0, step_ = 0;
  // The best estimates. A hit's row is its place among the runs, which says where it was found.
  Pool pool_;
  WalkRoom& room_;

  const size_t query_;
  CellEffort effort_ = job_.effort;
  float to_nearest_ = 0;  // The squared distance from the nearest centre, as stretched.
  double spent_ = job_.per_start, leeway_ = job_.leeway;
  CellModel::Conversion from_frame_ = {};
  std::pmr::vector<Hit> order_{&room_.arena};  // The nearest cells.
  size_t n_wanted_ = 1, n_planned_ = 0;
  bool is_stranger_ = false, has_all_cells_ = false, was_ranked_as_stranger_ = false;
  std::pmr::vector<RowRun> runs_{&room_.arena};
};

}  // namespace hashldl
