#include "search/cell_walk.hpp"

namespace hashldl {
namespace {

// The more queries go together, the fewer times a cell is fetched, but their own state must be too.
constexpr size_t kBatchBytes = 48 << 20;

using Visit = CellWalk::Visit;
using Ended = std::function<void(CellWalk&)>;

// What a walk usually keeps, beside its weights and tables.
size_t walk_bytes(const CellJob& job) { return 2048 + 40 * job.pool_size(job.effort); }

// Queries that take their rounds together.
class WalkBatch {
 public:
  WalkBatch(const CellJob& job, std::span<const size_t> queries)
      : job_(job),
        room_(job, queries.size() * walk_bytes(job)),
        comparer_(*job.model.centres, std::min(queries.size(), CentreComparer::kMostVectors)),
        weights_(allocate<float>((queries.size() + kQueryPadding) * job.model.n_weights)),
        entries_(allocate<uint8_t>(queries.size() * job.model.n_weights * kTableBytesPerWeight)) {
    const size_t n_weights = job.model.n_weights;
    walks_.reserve(queries.size()), going_.reserve(queries.size());
    for (size_t i = 0; i < queries.size(); ++i) {
      going_.push_back(&walks_.emplace_back(job, room_, queries[i], &weights_[i * n_weights],
                                            &entries_[i * n_weights * kTableBytesPerWeight]));
    }
  }

  // Calls ended(walk) for each, except those that it returns for want of memory.
  std::vector<size_t> run(const Ended& ended) {
    std::vector<size_t> put_off;
    rank_cells(going_, true);
    std::vector<Visit> visits;
    for (std::vector<CellWalk*> lacking; !going_.empty(); visits.clear(), lacking.clear()) {
      for (size_t i = 0; i < going_.size(); ++i) next_going(i).plan(visits);
      if (going_.size() > 1) sort_by_cell(visits);
      scan(visits);
      size_t n_going = 0, n_bytes = 0;
      for (size_t i = 0; i < going_.size(); ++i) {
        if (i % 16 == 15) job_.workers.check_cancelled();
        CellWalk& walk = next_going(i);
        if (!walk.advance()) {
          ended(walk);
          continue;
        }
        n_bytes += walk.bytes_wanted();
        if (n_going && n_bytes > 2 * kBatchBytes) {
          put_off.push_back(walk.query());
          continue;
        }
        going_[n_going++] = &walk;
        if (walk.lacks_cells()) lacking.push_back(&walk);
      }
      going_.resize(n_going);
      rank_cells(lacking, false);
    }
    return put_off;
  }

 private:
  CellWalk& next_going(size_t i) const {
    if (i + 2 < going_.size()) {
      prefetch_bytes(going_[i + 2], sizeof(CellWalk));
      going_[i + 1]->prefetch_lists();
    }
    return *going_[i];
  }

  void rank_cells(std::span<CellWalk*> walks, bool weighs) {
    const CellModel& model = job_.model;
    for (size_t first = 0; first < walks.size(); first += CentreComparer::kMostVectors) {
      if (first) job_.workers.check_cancelled();
      const size_t count = std::min(CentreComparer::kMostVectors, walks.size() - first);
      for (size_t i = 0; i < count; ++i) walks[first + i]->to_frame(comparer_.vector(i));
      if (weighs) model.weigh(comparer_.vector(0), count, &weights_[first * model.n_weights]);
      comparer_.compare(count, model.by_product);
      for (size_t i = 0; i < count; ++i)
        walks[first + i]->rank_cells(comparer_.vector(i), comparer_.results(i));
    }
  }

  void sort_by_cell(std::vector<Visit>& visits) {
    std::vector<uint32_t> next(job_.model.n_cells);
    for (const Visit& visit : visits) ++next[visit.cell];
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0u);
    spare_visits_.resize(visits.size());
    for (const Visit& visit : visits) spare_visits_[next[visit.cell]++] = visit;
    visits.swap(spare_visits_);
  }

  // Walks that want the same cell scan it while it is in cache, and each fetches some of the next.
  void scan(std::span<const Visit> visits) {
    const auto bytes_of = [&](size_t i) -> std::span<const uint8_t> {
      if (i == visits.size()) return {};
      const Cell& cell = job_.cells.cells[visits[i].cell];
      if (job_.model.has_own_tables(visits[i].cell))
        prefetch_bytes(job_.model.centre_weights(visits[i].cell),
                       job_.model.n_weights * sizeof(float));
      return {cell.bytes.get(), cell.scanned_size()};
    };
    const auto first = bytes_of(0);
    prefetch_bytes(first.data(), std::min<size_t>(first.size(), 4096));
    for (size_t i = 0, end = 0; i < visits.size();) {
      while (end < visits.size() && visits[end].cell == visits[i].cell) ++end;
      const auto next = bytes_of(end);
      const size_t share = next.size() / (end - i);
      for (size_t start = 0; i < end; ++i, start += share) {
        if (i % 256 == 255) job_.workers.check_cancelled();
        if (going_.size() > 1 && i + 3 < visits.size()) {
          visits[i + 3].walk->prefetch_self();
          visits[i + 1].walk->prefetch_state();
        }
        visits[i].walk->scan(visits[i], next.subspan(start, share));
      }
    }
  }

  const CellJob& job_;
  WalkRoom room_;
  CentreComparer comparer_;
  std::shared_ptr<float[]> weights_;
  std::shared_ptr<uint8_t[]> entries_;
  std::vector<CellWalk> walks_;
  std::vector<CellWalk*> going_;
  std::vector<Visit> spare_visits_;
};

// Hard queries that outgrow their batch start again in smaller ones, with the same results.
void walk_together(const CellJob& job, std::span<const size_t> queries, const Ended& ended) {
  const std::vector<size_t> put_off = WalkBatch(job, queries).run(ended);
  const size_t size = std::max<size_t>(1, (queries.size() - put_off.size()) / 2);
  for (size_t first = 0; first < put_off.size(); first += size)
    walk_together(job, std::span(put_off).subspan(first, std::min(size, put_off.size() - first)),
                  ended);
}

}  // namespace

void search_cells(const Cells& cells, const Candidates& candidates, const VectorQueries& exact,
                  size_t k, const CellEffort& effort, Workers& workers,
                  const Deliver<uint64_t>& deliver, double* costs) {
  const size_t n_queries = exact.queries.n_rows();
  const Scanner<uint64_t> scanner = exact.scanner(candidates.mask.get(), candidates.count);
  const CellJob job(cells, candidates, exact, scanner, k, effort, workers);
  if (n_queries == 0 || !job.is_worthwhile()) {
    if (costs) std::fill_n(costs, n_queries, 1.0);
    return search(scanner, {k}, workers, deliver);
  }

  std::vector<char> is_hard(n_queries);
  const size_t n_threads = workers.threads_for(double(n_queries) * 2 * job.per_start);
  const size_t most = ceil_div(kBatchBytes, 8 * job.model.n_weights + walk_bytes(job));
  const size_t n_batches = ceil_div(n_queries, most * n_threads) * n_threads;
  const size_t size = ceil_div(n_queries, n_batches);
  workers.run(ceil_div(n_queries, size), n_threads, [&](size_t task, size_t) {
    std::vector<size_t> queries(std::min(size, n_queries - task * size));
    std::iota(queries.begin(), queries.end(), task * size);
    walk_together(job, queries, [&](CellWalk& walk) {
      is_hard[walk.query()] = !walk.found;
      if (costs) costs[walk.query()] = walk.cost() + !walk.found;
      if (walk.found) deliver(walk.query(), std::move(*walk.found));
    });
  });

  std::vector<size_t> hard;
  for (size_t query = 0; query < n_queries; ++query) {
    if (is_hard[query]) hard.push_back(query);
  }
  search(scanner, {k}, hard, workers, deliver);
}

}  // namespace hashldl
