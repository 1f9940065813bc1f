// The one driver under every exhaustive search. It shares out queries or rows among threads, and
// guesses each query's limit. A Scanner says how rows are compared, and a rule says what is kept.
#pragma once

#include <functional>
#include <memory>
#include <numeric>

#include "core/parallel.hpp"
#include "search/selection.hpp"

namespace hashldl {

struct RowRange {
  size_t begin, end;
  size_t size() const { return end - begin; }
};

// Some queries, prepared to pass over rows together. Each has a Selection.
template <class Key>
class Batch {
 public:
  using Selections = std::span<Selection<Key>>;
  virtual ~Batch() = default;

  // The rows begin on a grain. `is_sample` says that they are too few to repay any set-up.
  virtual void scan(RowRange rows, Selections selections, bool is_sample) = 0;
  // Returns false if it has no quicker way to guess the limits than a pilot scan.
  virtual bool guess_limits(RowRange, Selections) { return false; }
};

template <class Key>
struct Scanner {
  size_t n_rows, n_queries;
  std::function<std::unique_ptr<Batch<Key>>(std::span<const size_t> queries, Workers&)> prepare;
  size_t grain;                 // Rows that are scanned as one.
  size_t min_batch, max_batch;  // Queries. A batch is a multiple of the least, where it can be.
  // Rough costs in nanoseconds: of fetching a row, of comparing it with one query, and of a hit.
  double per_fetch, per_comparison, per_hit;

  double per_row(size_t n_queries) const { return per_fetch + double(n_queries) * per_comparison; }
};

// The rank, in a sample with this share of all rows, that seldom falls within the top k of all.
size_t safe_rank(size_t k, double share);

// Receives a query's selected rows. Calls come from any thread.
template <class Key>
using Deliver = std::function<void(size_t query, std::vector<Ranked<Key>>&& hits)>;

template <class Key>
void search(const Scanner<Key>& scanner, const SelectionRule<Key>& rule,
            std::span<const size_t> queries, Workers& workers,
            const std::type_identity_t<Deliver<Key>>& deliver);

// The same, for all the queries.
template <class Key>
void search(const Scanner<Key>& scanner, const SelectionRule<Key>& rule, Workers& workers,
            const std::type_identity_t<Deliver<Key>>& deliver) {
  std::vector<size_t> queries(scanner.n_queries);
  std::iota(queries.begin(), queries.end(), 0);
  search(scanner, rule, queries, workers, deliver);
}

// Any search: it delivers what the rule selects for each query.
template <class Key>
using Search = std::function<void(const SelectionRule<Key>&, const Deliver<Key>&)>;

// Returns each query's rows under a rule whose radius gives no size in advance. Past
// `max_results` in all, it throws std::length_error without having held them.
template <class Key>
std::vector<std::vector<Ranked<Key>>> collect(const std::type_identity_t<Search<Key>>& search,
                                              size_t n_queries, size_t n_rows,
                                              SelectionRule<Key> rule, size_t max_results);

template <class Key>
std::vector<std::vector<Ranked<Key>>> collect(const Scanner<Key>& scanner,
                                              const SelectionRule<Key>& rule, size_t max_results,
                                              Workers& workers) {
  const Search<Key> scan = [&](const SelectionRule<Key>& tallied, const Deliver<Key>& deliver) {
    search(scanner, tallied, workers, deliver);
  };
  return collect(scan, scanner.n_queries, scanner.n_rows, rule, max_results);
}

}  // namespace hashldl
