// Queries that take their rounds together, so that each cell that is fetched serves many.
#pragma once

#include "search/cell_walk.hpp"

namespace hashldl {

// One serves a thread's batches in turn, since fresh memory costs as much as a tenth of a search.
class WalkBatch {
 public:
  using Ended = std::function<void(CellWalk&)>;

  // The most queries that are worth taking together.
  static size_t most_queries(const CellJob& job);

  WalkBatch(const CellJob& job, size_t n_queries);

  // Calls ended(walk) for each query.
  void run(std::span<const size_t> queries, const Ended& ended);

 private:
  using Visit = CellWalk::Visit;
  using Walks = std::vector<CellWalk*>;

  void start(std::span<const size_t> queries, const Ended& ended);
  void advance(std::span<CellWalk* const> walks, const Ended& ended);
  void rank_cells(std::span<CellWalk* const> walks, bool is_first);
  void weigh_exactly(std::span<CellWalk* const> walks);
  void look_ahead(std::span<const Visit> visits) const;
  void scan(std::span<const Visit> visits);

  const CellJob& job_;
  WalkRoom room_;
  CentreComparer comparer_;
  Scratch<float> weights_;
  // Each lies in the arena, next to its tables and its pool.
  struct Destroy {
    void operator()(CellWalk* walk) const { std::destroy_at(walk); }
  };
  std::vector<std::unique_ptr<CellWalk, Destroy>> walks_;
  // Those that go on, their visits in the next round, and about how much memory that takes.
  Walks going_;
  std::pmr::vector<Visit> visits_, sorted_visits_;
  size_t n_bytes_ = 0;
  std::vector<size_t> put_off_;
};

}  // namespace hashldl
