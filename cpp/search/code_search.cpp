#include "search/code_search.hpp"

#include <algorithm>

#include "search/count_order.hpp"
#include "search/range_scan.hpp"
#include "search/table_walk.hpp"

namespace hashldl {
namespace {

// A scan of fewer nanoseconds than these is not worth shortening.
constexpr double kLeastForTables = 500, kLeastForCounts = 5000;
constexpr double kMostScannedByCount = 0.75;
constexpr size_t kBatch = 256, kPilotQueries = 64, kSampledQueries = 8;

}  // namespace

template <class Built>
bool CodeSearch::Held<Built>::is_due(double saving, double cost) {
  added += saving;
  if (is_new || saving <= 0 || forgone + added < cost) return false;
  return is_new = true;
}

template <class Built>
void CodeSearch::Held<Built>::write_back() const {
  shared.forgone += added;
  if (!is_new || !built || (shared.built && shared.built->n_rows() >= built->n_rows())) return;
  shared = {built, 0};
}

template <class Built>
double CodeSearch::share_missing(const Held<Built>& held) const {
  const size_t n_built = held.built ? std::min(held.built->n_rows(), store_.n_rows()) : 0;
  return 1 - double(n_built) / double(store_.n_rows());
}

CodeSearch::CodeSearch(const BlockStore& store, const Candidates& rows, const uint64_t* queries,
                       size_t n_queries, CodeMetric metric, size_t max_bytes)
    : store_(store),
      rows_(rows),
      queries_(queries),
      metric_(metric),
      max_bytes_(max_bytes),
      probes_(code_probes(queries, n_queries, store.n_bits(), metric)),
      scanner_(block_scanner(store, rows.mask.get(), probes_)),
      tables_(store.shortcuts().tables),
      by_count_(store.shortcuts().by_count) {
  // A batch gathers the rows that a filter leaves, and one query skips only their empty blocks.
  const size_t batch = std::clamp<size_t>(n_queries, 1, kBatch);
  const size_t n_fetched = std::min(store.n_rows(), rows.count * kBlockRows);
  const size_t n_compared = batch < kPilotQueries ? n_fetched : rows.count;
  scan_cost_ = double(n_fetched) * scanner_.per_fetch / double(batch) +
               double(n_compared) * scanner_.per_comparison;
}

CodeSearch::~CodeSearch() {
  tables_.write_back();
  by_count_.write_back();
}

void CodeSearch::run(const Rule& rule, Workers& workers, const Deliver<uint32_t>& deliver) {
  std::vector<size_t> queries(probes_.count);
  std::iota(queries.begin(), queries.end(), 0);
  if (queries.empty()) return;
  if (metric_ == CodeMetric::kHamming && scan_cost_ > kLeastForTables) {
    run_hamming(queries, rule, workers, deliver);
  } else if (metric_ == CodeMetric::kJaccard && scan_cost_ > kLeastForCounts &&
             rule.max_distance != rule.kAnyDistance && 2 * rows_.count > store_.n_rows()) {
    run_jaccard(queries, rule, workers, deliver);
  } else {
    search(scanner_, rule, queries, workers, deliver);
  }
}

void CodeSearch::run_hamming(Queries queries, const Rule& rule, Workers& workers,
                             const Deliver<uint32_t>& deliver) {
  const TableShape shape(store_.n_rows(), store_.n_bits(), double(store_.n_bits()));
  const TableShape& known = tables_.built ? tables_.built->shape() : shape;
  const double saving = scan_cost_ * share_missing(tables_) * 0.75;
  const auto build_if_due = [&](double n_helped) {
    if (shape.bytes() <= max_bytes_ && tables_.is_due(n_helped * saving, shape.build_cost())) {
      tables_.built = std::make_shared<CodeTables>(store_, workers);
    }
  };
  // Tables that are far out of date are a poor guide to what new ones could reach.
  const TableShape& guide = 2 * known.n_rows > shape.n_rows ? known : shape;
  if (rule.max_distance < guide.steps_within(kShareForKnownSteps * scan_cost_)) {
    build_if_due(double(queries.size()));
    return run_tables(queries, rule, workers, deliver);
  }
  if (rule.k >= rows_.count) return search(scanner_, rule, queries, workers, deliver);

  // Only its results show whether a query's k-th is near enough for tables to have helped.
  const uint32_t n_steps = guide.steps_within(kShareForBlindSteps * scan_cost_);
  std::atomic<size_t> n_helped = 0;
  const bool could_repay = double(queries.size()) * saving > shape.build_cost();
  const size_t n_watched = could_repay ? std::min(kPilotQueries, queries.size()) : queries.size();
  run_tables(queries.first(n_watched), rule, workers, [&](size_t query, std::vector<Hit>&& hits) {
    if (hits.size() == rule.k && hits.back().distance < n_steps) ++n_helped;
    deliver(query, std::move(hits));
  });
  build_if_due(double(n_helped * queries.size()) / double(n_watched));
  run_tables(queries.subspan(n_watched), rule, workers, deliver);
}

void CodeSearch::run_tables(Queries queries, const Rule& rule, Workers& workers,
                            const Deliver<uint32_t>& deliver) {
  if (!tables_.built) return search(scanner_, rule, queries, workers, deliver);
  const CodeTables& tables = *tables_.built;
  const Fill fill = [&](Queries batch, auto selections, size_t n_rows) {
    const TableQueries all{tables, queries_, rows_.mask.get(), n_rows, scan_cost_};
    return walk_tables(all, batch, rule, selections, workers);
  };
  const double cost = std::min(scan_cost_ * kShareForBlindSteps, 2000.0);
  run_shortcut(tables.n_rows(), cost, fill, queries, rule, workers, deliver);
}

void CodeSearch::run_jaccard(Queries queries, const Rule& rule, Workers& workers,
                             const Deliver<uint32_t>& deliver) {
  const auto code_of = [&](size_t query) { return queries_ + query * words_for(store_.n_bits()); };
  const size_t n_sampled = std::min(kSampledQueries, queries.size());
  double share = 0;
  for (size_t i = 0; i < n_sampled; ++i) {
    const uint64_t* query = code_of(i * queries.size() / n_sampled);
    share += CountOrder::share_scanned(store_, query, rule.max_distance) / double(n_sampled);
  }
  // The scan shares out even one query among the threads.
  const double total = scan_cost_ * double(queries.size());
  share *= std::max(1.0, double(workers.threads_for(total)) / double(queries.size()));
  if (share > kMostScannedByCount) return search(scanner_, rule, queries, workers, deliver);

  const double saving = total * (1 - share) * share_missing(by_count_);
  const bool fits = CountOrder::bytes(store_) <= max_bytes_;
  if (fits && by_count_.is_due(saving, CountOrder::build_cost(store_))) {
    std::vector<uint32_t> all(store_.n_rows());
    std::iota(all.begin(), all.end(), 0);
    const auto codes = read_all(store_, workers);
    by_count_.built = std::make_shared<CountOrder>(codes.get(), store_.n_bits(), all, workers);
  }
  if (!by_count_.built) return search(scanner_, rule, queries, workers, deliver);

  const CountOrder& order = *by_count_.built;
  const Fill fill = [&](Queries batch, auto selections, size_t n_rows) {
    std::vector<RangeQuery> ranges;
    for (const size_t query : batch) {
      ranges.push_back({query, order.places_within(code_of(query), rule.max_distance)});
    }
    const TakeHits take = [&](size_t i, std::span<Hit> hits) {
      for (Hit& hit : hits) hit.row = order.rows()[hit.row];
      const auto end = std::remove_if(hits.begin(), hits.end(), [&](Hit hit) {
        return hit.row >= n_rows || !is_marked(rows_.mask.get(), hit.row);
      });
      selections[i].add({hits.begin(), end});
    };
    scan_ranges(order.store(), probes_, ranges, rule.max_distance, workers, take);
    return std::vector<bool>(batch.size());
  };
  run_shortcut(order.n_rows(), share * scan_cost_, fill, queries, rule, workers, deliver);
}

// `cost` is that of filling one selection.
void CodeSearch::run_shortcut(size_t n_built, double cost, const Fill& fill, Queries queries,
                              const Rule& rule, Workers& workers,
                              const Deliver<uint32_t>& deliver) {
  if (queries.empty()) return;
  const size_t n_rows = store_.n_rows();
  const RowRange tail{n_built < n_rows ? n_built / kBlockRows * kBlockRows : n_rows, n_rows};
  cost += scan_cost_ * double(tail.size()) / double(n_rows);
  const size_t n_threads = workers.threads_for(cost * double(queries.size()));
  const size_t size = std::min(kBatch, ceil_div(queries.size(), n_threads));
  std::vector<std::vector<size_t>> left(n_threads);
  workers.run(ceil_div(queries.size(), size), n_threads, [&](size_t task, size_t worker) {
    const Queries batch =
        queries.subspan(task * size, std::min(size, queries.size() - task * size));
    std::vector<Selection<uint32_t>> selections(batch.size(), Selection<uint32_t>(rule));
    const std::vector<bool> gave_up = fill(batch, selections, tail.begin);
    std::vector<size_t> kept;
    kept.reserve(batch.size());
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!gave_up[i]) std::swap(selections[kept.size()], selections[i]);
      (gave_up[i] ? left[worker] : kept).push_back(batch[i]);
    }
    if (tail.size() && !kept.empty()) {
      scanner_.prepare(kept, workers)->scan(tail, {selections.data(), kept.size()}, false);
    }
    for (size_t i = 0; i < kept.size(); ++i) deliver(kept[i], selections[i].finish());
  });
  for (size_t i = 1; i < n_threads; ++i)
    left[0].insert(left[0].end(), left[i].begin(), left[i].end());
  search(scanner_, rule, left[0], workers, deliver);
}

}  // namespace hashldl
