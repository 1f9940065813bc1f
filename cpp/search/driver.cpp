#include "search/driver.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "core/codes.hpp"

namespace hashldl {
namespace {

// Each part of a split base finds its own top k, which costs little only beside this many hits.
constexpr double kHitsToHideASplit = 60;
// The pilot scan reads one run of rows in this many.
constexpr size_t kPilotStride = 16;
// More results than this are counted before they are held.
constexpr size_t kUncountedResults = 1 << 25;

template <class Key>
using Selections = std::vector<Selection<Key>>;

template <class Key>
bool guess_from_pilot(const Scanner<Key>& scanner, Batch<Key>& batch, RowRange rows,
                      Selections<Key>& selections) {
  const size_t k = selections[0].k(), n_grains = rows.size() / scanner.grain;
  if (n_grains < kPilotStride || k < kPilotStride || 8 * k > rows.size()) return false;
  const double n_saved = double(k) * (std::log(double(rows.size()) / double(k)) - 2.5);
  const double spent = 2 * double(rows.size()) / kPilotStride * scanner.per_row(selections.size());
  if (n_saved * scanner.per_hit * double(selections.size()) < spent) return false;

  const size_t length = std::clamp<size_t>(n_grains / 256, 1, 4);
  const size_t n_runs = n_grains / (length * kPilotStride), stride = n_grains / n_runs;
  const size_t pilot_k = safe_rank(k, double(n_runs * length) / double(n_grains));
  Selections<Key> pilots(selections.size(), Selection<Key>({.k = pilot_k}));
  for (size_t run = 0; run < n_runs; ++run) {
    const size_t begin = rows.begin + (run * stride + stride / 2) * scanner.grain;
    batch.scan({begin, begin + length * scanner.grain}, pilots, true);
  }
  for (size_t i = 0; i < pilots.size(); ++i) {
    const auto nearest = pilots[i].finish();
    if (nearest.size() == pilot_k) selections[i].guess_limit(nearest.back().distance);
  }
  return true;
}

// Keeping the best k of n rows as they come takes about k ln(n / k) candidates, most of them in
// vain. So a sample of the rows first suggests a limit that a few more than k rows meet. The rare
// query that then finds too few is scanned again without it, and results are exact either way.
template <class Key>
Selections<Key> select(const Scanner<Key>& scanner, const SelectionRule<Key>& rule,
                       std::span<const size_t> queries, RowRange rows, Workers& workers,
                       bool may_guess = true) {
  Selections<Key> selections(queries.size(), Selection<Key>(rule));
  if (rows.size() == 0) return selections;
  const auto batch = scanner.prepare(queries, workers);
  const bool guessed = may_guess && rule.max_distance == rule.kAnyDistance &&
                       rule.k < rows.size() &&
                       (batch->guess_limits(rows, selections) ||
                        guess_from_pilot(scanner, *batch, rows, selections));
  batch->scan(rows, selections, false);

  std::vector<size_t> short_ones;
  for (size_t i = 0; guessed && i < queries.size(); ++i) {
    if (!selections[i].is_settled()) short_ones.push_back(queries[i]);
  }
  if (short_ones.empty()) return selections;
  Selections<Key> again = select(scanner, rule, short_ones, rows, workers, false);
  auto next = again.begin();
  for (Selection<Key>& selection : selections) {
    if (!selection.is_settled()) selection = std::move(*next++);
  }
  return selections;
}

}  // namespace

// The expected number, and 3.5 deviations more.
size_t safe_rank(size_t k, double share) {
  const double expected = double(k) * share;
  return std::min(k, size_t(expected + 3.5 * std::sqrt(expected * (1 - share)) + 2));
}

template <class Key>
void search(const Scanner<Key>& scanner, const SelectionRule<Key>& rule,
            std::span<const size_t> queries, Workers& workers,
            const std::type_identity_t<Deliver<Key>>& deliver) {
  const size_t n_queries = queries.size(), n_rows = scanner.n_rows;
  if (n_queries == 0) return;
  const size_t n_hits = rule.k < n_rows ? rule.k : 1;
  const double scanning = double(n_rows) * scanner.per_row(n_queries);
  const double selecting = double(n_queries) * (200 + scanner.per_hit * double(n_hits));
  const size_t n_threads = workers.threads_for(scanning + selecting);

  // A batch's candidates should stay in the second-level cache.
  const size_t max_batch = std::clamp((1 << 17) / n_hits, scanner.min_batch, scanner.max_batch);
  const bool splits_rows =
      n_threads > 1 && n_queries <= max_batch &&
      (n_queries < n_threads || scanning / double(n_threads) >= kHitsToHideASplit * selecting);
  if (!splits_rows) {
    const size_t n_batches = ceil_div(n_queries, max_batch * n_threads) * n_threads;
    size_t size = ceil_div(n_queries, n_batches);
    if (size > 4 * scanner.min_batch) size = ceil_div(size, scanner.min_batch) * scanner.min_batch;
    workers.run(ceil_div(n_queries, size), n_threads, [&](size_t task, size_t) {
      size_t query = task * size;
      const auto batch = queries.subspan(query, std::min(size, n_queries - query));
      for (auto& found : select(scanner, rule, batch, {0, n_rows}, workers)) {
        workers.check_cancelled();
        deliver(queries[query++], found.finish());
      }
    });
    return;
  }

  const auto edge = [&](size_t part) {
    return std::min(n_rows, ceil_div(n_rows, scanner.grain) * part / n_threads * scanner.grain);
  };
  std::vector<Selections<Key>> parts(n_threads);
  workers.run(n_threads, n_threads, [&](size_t part, size_t) {
    parts[part] = select(scanner, rule, queries, {edge(part), edge(part + 1)}, workers);
  });
  for (size_t query = 0; query < n_queries; ++query) {
    workers.check_cancelled();
    for (size_t part = 1; part < n_threads; ++part) parts[0][query].merge(parts[part][query]);
    deliver(queries[query], parts[0][query].finish());
  }
}

template <class Key>
std::vector<std::vector<Ranked<Key>>> collect(const std::type_identity_t<Search<Key>>& search,
                                              size_t n_queries, size_t n_rows,
                                              SelectionRule<Key> rule, size_t max_results) {
  const auto attempt = [&](Tally* tally) {
    rule.tally = tally;
    std::vector<std::vector<Ranked<Key>>> found(n_queries);
    search(rule, [&](size_t query, auto&& hits) { found[query] = std::move(hits); });
    return found;
  };
  if (std::min(rule.k, n_rows) * n_queries > max_results) {
    try {
      Tally few{std::min(max_results, kUncountedResults)};
      return attempt(&few);
    } catch (const std::length_error&) {
      Tally all{max_results, false};
      attempt(&all);
    }
  }
  return attempt(nullptr);
}

#define HASHLDL_INSTANTIATE(Key)                                                                \
  template void search(const Scanner<Key>&, const SelectionRule<Key>&, std::span<const size_t>, \
                       Workers&, const Deliver<Key>&);                                          \
  template std::vector<std::vector<Ranked<Key>>> collect(const Search<Key>&, size_t, size_t,    \
                                                         SelectionRule<Key>, size_t);
HASHLDL_INSTANTIATE(uint32_t)
HASHLDL_INSTANTIATE(uint64_t)

}  // namespace hashldl
