// A search among codes, by the scan or by a shortcut, whichever costs less. The results are the
// same. A shortcut is built once searches have lost as much time for the lack of it as building
// takes, and rows that come later are scanned until that holds again.
#pragma once

#include "index/row_ids.hpp"
#include "search/code_probes.hpp"

namespace hashldl {

// Making and destroying one read and write the store's Shortcuts, so callers take turns at both.
// The bindings hold the GIL then, and so a fork finds no lock held and nothing half written.
class CodeSearch {
 public:
  using Rule = SelectionRule<uint32_t>;

  // The store, the rows and the queries must outlive it. No shortcut takes over `max_bytes`.
  CodeSearch(const BlockStore& store, const Candidates& rows, const uint64_t* queries,
             size_t n_queries, CodeMetric metric, size_t max_bytes);
  CodeSearch(const CodeSearch&) = delete;
  ~CodeSearch();

  void run(const Rule& rule, Workers& workers, const Deliver<uint32_t>& deliver);

 private:
  using Queries = std::span<const size_t>;
  // Fills the selections from the rows before `n_rows`, and flags those that it gave up.
  using Fill =
      std::function<std::vector<bool>(Queries, std::span<Selection<uint32_t>>, size_t n_rows)>;

  // A search's own view of a slot.
  template <class Built>
  struct Held {
    explicit Held(Shortcuts::Slot<Built>& shared)
        : shared(shared), built(shared.built), forgone(shared.forgone) {}
    // Adds to the time forgone, and says whether building is now worth its cost.
    bool is_due(double saving, double cost);
    void write_back() const;

    Shortcuts::Slot<Built>& shared;
    std::shared_ptr<const Built> built;
    double forgone, added = 0;
    bool is_new = false;
  };

  void run_hamming(Queries, const Rule&, Workers&, const Deliver<uint32_t>&);
  void run_tables(Queries, const Rule&, Workers&, const Deliver<uint32_t>&);
  void run_jaccard(Queries, const Rule&, Workers&, const Deliver<uint32_t>&);
  void run_shortcut(size_t n_built, double cost, const Fill&, Queries, const Rule&, Workers&,
                    const Deliver<uint32_t>&);
  // The share of the rows that a shortcut leaves to the scan.
  template <class Built>
  double share_missing(const Held<Built>& held) const;

  const BlockStore& store_;
  const Candidates& rows_;
  const uint64_t* queries_;
  CodeMetric metric_;
  size_t max_bytes_;
  Probes probes_;
  Scanner<uint32_t> scanner_;
  double scan_cost_;  // Of one query, in nanoseconds.
  Held<CodeTables> tables_;
  Held<CountOrder> by_count_;
};

}  // namespace hashldl
