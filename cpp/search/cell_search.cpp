#include "search/cell_walk.hpp"

namespace hashldl {
namespace {

constexpr size_t kBatchQueries = 60;

// Some queries in the frame, with their weights and their distances from the centres.
class PreparedQueries {
 public:
  PreparedQueries(const CellJob& job, size_t first, size_t count)
      : job_(job), values_(count * job.model.n_features), lengths_(count) {
    const CellModel& model = job.model;
    const size_t padded = count == 1 ? 1 : count + kQueryPadding, n_features = model.n_features;
    std::vector<float> framed(padded * n_features);
    for (size_t i = 0; i < count; ++i) {
      job.exact.queries.read(first + i, &values_[i * n_features]);
      lengths_[i] = float(model.to_frame(&values_[i * n_features], &framed[i * n_features]));
    }
    weights_ = allocate<float>(padded * model.n_weights);
    to_centres_ = allocate<float>(padded * model.n_padded_cells);
    model.weigh(framed.data(), count, weights_.get());
    model.compare(framed.data(), count, to_centres_.get());
  }

  std::vector<CellWalk> start_walks() const {
    const CellModel& model = job_.model;
    std::vector<CellWalk> walks;
    walks.reserve(lengths_.size());
    for (size_t i = 0; i < lengths_.size(); ++i) {
      walks.emplace_back(job_, &values_[i * model.n_features], lengths_[i],
                         &weights_[i * model.n_weights], &to_centres_[i * model.n_padded_cells]);
    }
    return walks;
  }

 private:
  const CellJob& job_;
  std::vector<double> values_;
  std::vector<float> lengths_;
  std::shared_ptr<float[]> weights_, to_centres_;
};

struct Visit {
  CellWalk* walk;
  uint32_t rank, cell;
};

void sort_by_cell(std::vector<Visit>& visits, size_t n_cells) {
  std::vector<uint32_t> next(n_cells);
  for (const Visit& visit : visits) ++next[visit.cell];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0u);
  for (const Visit& visit : std::vector(visits)) visits[next[visit.cell]++] = visit;
}

// Walks that want the same cell in a round scan it one after another, while it is in cache.
void scan_in_rounds(const CellJob& job, std::span<CellWalk> walks) {
  std::vector<CellWalk*> going;
  for (CellWalk& walk : walks) going.push_back(&walk);
  for (std::vector<Visit> visits; !going.empty(); visits.clear()) {
    std::erase_if(going, [&](CellWalk* walk) {
      const RowRange ranks = walk->next_round();
      for (uint32_t rank = uint32_t(ranks.begin); rank < ranks.end; ++rank) {
        visits.push_back({walk, rank, walk->cell_at(rank)});
      }
      return ranks.size() == 0;
    });
    if (going.size() > 1) sort_by_cell(visits, job.model.n_cells);
    for (size_t i = 0; i < visits.size(); ++i) {
      if (i + 1 < visits.size() && visits[i + 1].cell != visits[i].cell) {
        visits[i + 1].walk->prefetch(visits[i + 1].rank);
      }
      if (i % 64 == 63) job.workers.check_cancelled();
      visits[i].walk->scan(visits[i].rank);
    }
  }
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
  const size_t n_batches = ceil_div(n_queries, kBatchQueries * n_threads) * n_threads;
  const size_t size = ceil_div(n_queries, n_batches);
  workers.run(ceil_div(n_queries, size), n_threads, [&](size_t task, size_t) {
    size_t query = task * size;
    const PreparedQueries prepared(job, query, std::min(size, n_queries - query));
    std::vector<CellWalk> walks = prepared.start_walks();
    scan_in_rounds(job, walks);
    for (CellWalk& walk : walks) {
      auto found = walk.finish();
      is_hard[query] = !found;
      if (costs) costs[query] = walk.cost() + !found;
      if (found) deliver(query, std::move(*found));
      ++query;
    }
  });

  std::vector<size_t> hard;
  for (size_t query = 0; query < n_queries; ++query) {
    if (is_hard[query]) hard.push_back(query);
  }
  search(scanner, {k}, hard, workers, deliver);
}

}  // namespace hashldl
