#include "search/cell_batch.hpp"

#include <utility>

#include "core/key_sort.hpp"

namespace hashldl {
namespace {

// The more queries go together, the fewer times a cell is fetched, but their own state must be too.
constexpr size_t kBatchBytes = 48 << 20;

constexpr size_t kVisitsAhead = 16;

// What a walk usually keeps.
size_t walk_bytes(const CellJob& job) {
  return sizeof(CellWalk) + kTableBytesPerWeight * job.model.n_weights +
         40 * job.pool_size(job.effort) + 40 * job.usual_cells;
}

}  // namespace

size_t WalkBatch::most_queries(const CellJob& job) {
  return ceil_div(kBatchBytes, walk_bytes(job));
}

WalkBatch::WalkBatch(const CellJob& job, size_t n_queries)
    : job_(job),
      room_(job, n_queries * walk_bytes(job) * 3 / 2),
      comparer_(*job.model.centres, std::min(n_queries, CentreComparer::kMostVectors)),
      visits_(large_memory()),
      sorted_visits_(large_memory()) {
  visits_.reserve(n_queries * std::min(job.usual_cells, job.model.n_cells));
}

void WalkBatch::run(std::span<const size_t> queries, const Ended& ended) {
  walks_.clear(), room_.arena.release();
  n_bytes_ = 0;
  for (size_t first = 0; first < queries.size(); first += CentreComparer::kMostVectors) {
    if (first) job_.workers.check_cancelled();
    const size_t count = std::min(CentreComparer::kMostVectors, queries.size() - first);
    start(queries.subspan(first, count), ended);
  }
  for (Walks walks; !going_.empty();) {
    if (going_.size() > 1) {
      sort_by_key(visits_, &Visit::cell, job_.model.n_cells, sorted_visits_);
      visits_.swap(sorted_visits_);
    }
    scan(visits_);
    walks.swap(going_);
    going_.clear(), visits_.clear(), n_bytes_ = 0;
    advance(walks, ended);
  }

  // Hard queries that outgrew their batch start again in smaller ones, with the same results.
  const std::vector<size_t> put_off = std::exchange(put_off_, {});
  const size_t size = std::max<size_t>(1, (queries.size() - put_off.size()) / 2);
  for (size_t first = 0; first < put_off.size(); first += size)
    run(std::span(put_off).subspan(first, std::min(size, put_off.size() - first)), ended);
}

// Few queries share their nearest cell, so it is scanned at once, while they are in cache.
void WalkBatch::start(std::span<const size_t> queries, const Ended& ended) {
  CellWalk* started[CentreComparer::kMostVectors];
  for (size_t i = 0; i < queries.size(); ++i) {
    void* room = room_.arena.allocate(sizeof(CellWalk), alignof(CellWalk));
    started[i] = new (room) CellWalk(job_, room_, queries[i]);
    walks_.emplace_back(started[i]);
  }
  const std::span<CellWalk*> walks(started, queries.size());
  rank_cells(walks, true);
  const size_t n_earlier = visits_.size();
  for (CellWalk* walk : walks) walk->plan(visits_);
  scan(std::span(visits_).subspan(n_earlier));
  visits_.resize(n_earlier);
  advance(walks, ended);
}

// Ends each walk, or plans its next round.
void WalkBatch::advance(std::span<CellWalk* const> walks, const Ended& ended) {
  Walks lacking;
  for (size_t i = 0; i < walks.size(); ++i) {
    if (i % 16 == 15) job_.workers.check_cancelled();
    if (i + 2 < walks.size()) {
      prefetch_bytes(walks[i + 2], sizeof(CellWalk));
      walks[i + 1]->prefetch_lists();
    }
    CellWalk& walk = *walks[i];
    if (!walk.advance()) {
      ended(walk);
      continue;
    }
    n_bytes_ += walk.bytes_wanted();
    if (!going_.empty() && n_bytes_ > 2 * kBatchBytes) {
      put_off_.push_back(walk.query());
      continue;
    }
    going_.push_back(&walk);
    walk.lacks_cells() ? lacking.push_back(&walk) : walk.plan(visits_);
  }
  for (size_t first = 0; first < lacking.size(); first += CentreComparer::kMostVectors) {
    job_.workers.check_cancelled();
    const size_t count = std::min(CentreComparer::kMostVectors, lacking.size() - first);
    const auto some = std::span(lacking).subspan(first, count);
    rank_cells(some, false);
    for (CellWalk* walk : some) walk->plan(visits_);
  }
}

void WalkBatch::rank_cells(std::span<CellWalk* const> walks, bool is_first) {
  size_t counts[CentreComparer::kMostVectors];
  for (size_t i = 0; i < walks.size(); ++i) {
    if (i + 2 < walks.size()) walks[i + 2]->prefetch_query();
    walks[i]->to_frame(comparer_.vector(i));
    counts[i] = walks[i]->cells_to_compare();
  }
  if (is_first) {
    const size_t n_weights = job_.model.n_weights;
    float *weights = weights_.room_for(walks.size() * n_weights),
          steps[CentreComparer::kMostVectors];
    job_.model.weigh_roughly(comparer_.vector(0), walks.size(), weights, steps);
    for (size_t i = 0; i < walks.size(); ++i)
      walks[i]->fill_tables(weights + i * n_weights, steps[i]);
  }
  comparer_.compare({counts, walks.size()}, job_.model.by_product);
  for (size_t i = 0; i < walks.size(); ++i)
    walks[i]->rank_cells(comparer_.vector(i), comparer_.results(i));
  weigh_exactly(walks);
}

// For those that need it. It spoils the comparer's vectors.
void WalkBatch::weigh_exactly(std::span<CellWalk* const> walks) {
  const size_t n_weights = job_.model.n_weights, width = job_.model.centres->width;
  CellWalk* lacking[CentreComparer::kMostVectors];
  size_t count = 0;
  for (size_t i = 0; i < walks.size(); ++i) {
    if (!walks[i]->lacks_exact_weights()) continue;
    if (count < i) std::copy_n(comparer_.vector(i), width, comparer_.vector(count));
    lacking[count++] = walks[i];
  }
  if (count == 0) return;
  float* weights = weights_.room_for((count + kQueryPadding) * n_weights);
  job_.model.weigh(comparer_.vector(0), count, weights);
  for (size_t i = 0; i < count; ++i) lacking[i]->keep_exact_weights(weights + i * n_weights);
}

// Starts to fetch the next few visits' walks and cells.
void WalkBatch::look_ahead(std::span<const Visit> visits) const {
  visits = visits.first(std::min(kVisitsAhead, visits.size()));
  const void* addresses[4 * kVisitsAhead];
  size_t count = 0;
  for (const Visit& visit : visits) {
    const Cell& cell = job_.cells.cells[visit.cell];
    addresses[count++] = visit.walk;
    addresses[count++] = reinterpret_cast<const char*>(visit.walk) + kCacheLine;
    addresses[count++] = cell.bytes.get();
    addresses[count++] = cell.bytes.get() + std::min(cell.scanned_size(), size_t{4096});
  }
  prefetch_pages({addresses, count});
}

// Walks that want the same cell scan it while it is in cache, and each fetches some of the next.
void WalkBatch::scan(std::span<const Visit> visits) {
  const auto bytes_of = [&](size_t i) -> std::span<const uint8_t> {
    if (i == visits.size()) return {};
    const Cell& cell = job_.cells.cells[visits[i].cell];
    if (job_.model.has_own_tables(visits[i].cell))
      prefetch_bytes(job_.model.centre_weights(visits[i].cell),
                     job_.model.n_weights * sizeof(float));
    return {cell.bytes.get(), cell.scanned_size()};
  };
  look_ahead(visits);
  const auto first = bytes_of(0);
  prefetch_bytes(first.data(), std::min<size_t>(first.size(), 4096));
  for (size_t i = 0, end = 0; i < visits.size();) {
    while (end < visits.size() && visits[end].cell == visits[i].cell) ++end;
    const auto next = bytes_of(end);
    const size_t share = next.size() / (end - i);
    for (size_t start = 0; i < end; ++i, start += share) {
      if (i % 256 == 255) job_.workers.check_cancelled();
      if (i % kVisitsAhead == 0)
        look_ahead(visits.subspan(std::min(i + kVisitsAhead, visits.size())));
      if (walks_.size() > 1 && i + 2 < visits.size()) visits[i + 2].walk->prefetch_state();
      visits[i].walk->scan(visits[i], next.subspan(start, share));
    }
  }
}

}  // namespace hashldl
