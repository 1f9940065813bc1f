#include "search/cell_job.hpp"

namespace hashldl {
namespace {

constexpr size_t kFewestWitnesses = 24, kCalibratedK = 10;
// Deeper neighbours lie in later cells, where the margin narrows. This power makes up for it.
constexpr double kMarginGrowth = 0.2;
// An exact search is cheap only in a batch, since it reads every row for however few queries. The
// few that need one pay for that pass, if it is long enough to be felt.
constexpr double kBriefPass = 20e6, kQueriesPerPass = 64;

double per_value(double with_avx512, double with_vectors, double without) {
  if (simd_level() == SimdLevel::kPortable) return without;
  return simd_level() == SimdLevel::kAvx512 ? with_avx512 : with_vectors;
}

double cost_of_centre(const Centres& centres) {
  const double near_share = double(centres.n_near) / double(centres.count);
  const double near = near_share * per_value(0.002, 0.007, 0.2);
  return 0.3 + double(centres.width) * (near + (1 - near_share) * per_value(0.015, 0.033, 0.1));
}

}  // namespace

CellJob::CellJob(const Cells& cells, const Candidates& candidates, const VectorQueries& exact,
                 const Scanner<uint64_t>& scanner, size_t k, const CellEffort& effort,
                 Workers& workers)
    : cells(cells),
      model(*cells.model),
      candidates(candidates),
      exact(exact),
      k(k),
      effort(effort),
      workers(workers),
      n_witnesses(std::max(kFewestWitnesses, 2 * k)),
      depth(std::max(1.0, double(std::max(k, kCalibratedK)) / kCalibratedK * effort.n_rows /
                              double(candidates.count))),
      margin(effort.margin * std::pow(depth, kMarginGrowth)),
      usual_cells(size_t(std::min(effort.usual_cells * std::sqrt(depth), double(model.n_cells))) +
                  1),
      per_centre(cost_of_centre(*model.centres)),
      per_start(4000 + double(model.n_weights * model.n_features) * per_value(0.008, 0.02, 0.06)),
      per_cell(60),
      per_tables(0.7 * double(model.n_weights)),
      per_strip(per_value(3, 6, 50) + double(model.n_pairs) * per_value(0.55, 1.2, 50)),
      per_measure(60 + scanner.per_hit),
      per_exact_search(double(scanner.n_rows) * scanner.per_comparison +
                       5 * double(k) * scanner.per_hit),
      leeway(std::max(0.0, double(scanner.n_rows) * scanner.per_fetch - kBriefPass) /
             kQueriesPerPass) {}

bool CellJob::is_worthwhile() const {
  const double rows_per_witness = double(cells.n_rows) / double(candidates.count);
  const double n_strips = effort.breadth * double(n_witnesses) * rows_per_witness / kStripRows;
  const double per_ranking = per_centre * model.centres->usual_comparisons();
  return per_start + per_ranking + n_strips * per_strip + double(n_witnesses) * per_measure <=
         effort.budget * per_exact_search;
}

size_t CellJob::pool_size(const CellEffort& effort) const {
  if (effort.fixed_depth) return std::max(n_witnesses, model.n_copies * *effort.fixed_depth);
  const double usual_depth = double(k + 10) * (0.5 - 0.6 * std::log(effort.miss));
  return std::max(n_witnesses, size_t(0.45 * double(1 + model.n_copies) * usual_depth));
}

}  // namespace hashldl
