#include <numeric>

#include "search/cell_batch.hpp"

namespace hashldl {
namespace {

constexpr size_t kFewestOrdered = 1000;
constexpr size_t kRunsPerThread = 8;

// Districts are numbered so that neighbours lie together. Queries in their order want much the same
// centres and cells as those before.
std::vector<size_t> in_order_of_districts(const CellJob& job, size_t n_threads) {
  const VectorStore& queries = job.exact.queries;
  std::vector<size_t> order(queries.n_rows());
  std::iota(order.begin(), order.end(), 0);
  const Centres* districts = job.model.centres->districts.centres.get();
  if (!districts || order.size() < kFewestOrdered) return order;
  const std::vector<uint32_t> homes = place(*districts, {queries, 0, false}, 1, job.workers).cells;
  std::ranges::stable_sort(order, {}, [&](size_t query) { return homes[query]; });
  // Hard queries lie together too, so each thread takes runs from all along the order.
  const size_t run = ceil_div(order.size(), kRunsPerThread * n_threads);
  std::vector<size_t> dealt;
  for (size_t thread = 0; thread < n_threads; ++thread) {
    for (size_t first = thread * run; first < order.size(); first += n_threads * run) {
      const auto queries = std::span(order).subspan(first, std::min(run, order.size() - first));
      dealt.insert(dealt.end(), queries.begin(), queries.end());
    }
  }
  return dealt;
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

  const size_t n_threads = workers.threads_for(double(n_queries) * 3 * job.per_start);
  const std::vector<size_t> order = in_order_of_districts(job, n_threads);
  const size_t n_batches =
      ceil_div(n_queries, WalkBatch::most_queries(job) * n_threads) * n_threads;
  const size_t size = ceil_div(n_queries, n_batches);
  std::vector<std::optional<WalkBatch>> batches(n_threads);
  std::vector<char> is_hard(n_queries);
  workers.run(ceil_div(n_queries, size), n_threads, [&](size_t task, size_t worker) {
    if (!batches[worker]) batches[worker].emplace(job, size);
    const size_t first = task * size, count = std::min(size, n_queries - first);
    batches[worker]->run(std::span(order).subspan(first, count), [&](CellWalk& walk) {
      is_hard[walk.query()] = !walk.found;
      if (costs) costs[walk.query()] = walk.cost() + !walk.found;
      if (walk.found) deliver(walk.query(), std::move(*walk.found));
    });
  });
  batches.clear();

  std::vector<size_t> hard;
  for (size_t query = 0; query < n_queries; ++query) {
    if (is_hard[query]) hard.push_back(query);
  }
  search(scanner, {k}, hard, workers, deliver);
}

}  // namespace hashldl
