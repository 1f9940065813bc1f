#include "search/cell_walk.hpp"

#include <cfloat>

namespace hashldl {
namespace {

constexpr size_t kSinkHits = 256;
// The fewest finds that each stage is judged by.
constexpr size_t kCellWitnesses = 24, kRowWitnesses = 10;
// A stored row lies in its nearest cell, which may be any that is this close to a tie.
constexpr float kHomeRatio = 1.02f;
// Estimates that are mostly noise would mislead expected_misses(), but they scatter the finds.
constexpr double kMaxLateness = 0.3;
// No calibration covers a query unlike the rows, so it is held to a stricter standard. It is likely
// to be hard, and must not add much to its exact search.
constexpr double kStrangersBreadth = 1.7, kStrangersMiss = 0.2, kStrangersBudget = 0.15;
// A budget this small adds little already, and an exact search of a large index is dear.
constexpr double kSmallBudget = 0.4;

float float_of(uint32_t key) { return std::bit_cast<float>(float_bits(key)); }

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
      n_witnesses(std::max(kCellWitnesses, 2 * k)),
      per_start(4000 + double(model.n_padded_cells + model.n_weights) *
                           (3 + 0.033 * double(model.n_features))),
      per_cell(60),
      per_tables(0.7 * double(model.n_weights)),
      per_strip((8 + 1.5 * double(model.n_pairs)) *
                (simd_level() == SimdLevel::kPortable ? 25 : 1)),
      per_measure(60 + scanner.per_hit),
      per_exact_search(double(scanner.n_rows) * scanner.per_comparison +
                       5 * double(k) * scanner.per_hit) {}

bool CellJob::is_worthwhile() const {
  const double rows_per_witness = double(cells.n_rows) / double(candidates.count);
  const double n_strips = effort.breadth * double(n_witnesses) * rows_per_witness / kStripRows;
  return per_start + n_strips * per_strip + double(n_witnesses) * per_measure <=
         effort.budget * per_exact_search;
}

CellWalk::CellWalk(const CellJob& job, const double* query, float length, const float* weights,
                   const float* to_centres)
    : job_(job),
      effort_(job.effort),
      query_(query),
      length_(length),
      weights_(weights),
      to_centres_(to_centres),
      spent_(job.per_start),
      from_frame_(job.model.from_frame(query)),
      entries_(2 * job.model.n_weights * kTableBytesPerWeight) {
  // Between unit vectors, the cosine distance is half the squared one.
  if (job.exact.metric == VectorMetric::kCosine) from_frame_.unit /= 2;

  if (*std::min_element(to_centres, to_centres + job.model.n_cells) > effort_.strange) {
    effort_.breadth *= kStrangersBreadth, effort_.miss *= kStrangersMiss;
    if (effort_.budget > kSmallBudget) effort_.budget = kStrangersBudget;
  }
  const size_t usual_depth = size_t(double(job.k + 10) * (0.5 - 0.6 * std::log(effort_.miss)));
  const size_t size = std::max(job.n_witnesses, effort_.fixed_depth.value_or(usual_depth));
  pool_.emplace(SelectionRule<uint32_t>{size});
  plan(size_t(1.5 * effort_.breadth) + 1);
  scan_planned();
  // The nearest cells give a limit that the others pass seldom, and few queries measure beyond.
  const auto best = pool_->best();
  if (best.size() < size) return;
  Selection<uint32_t> rest({8 * size});
  rest.guess_limit(std::max_element(best.begin(), best.end())->distance);
  rest.add(best);
  pool_ = std::move(rest);
}

void CellWalk::rank_cells(size_t count) {
  const CellModel& model = job_.model;
  // A wide cell may hold a large product, however its centre lies.
  const float optimism = model.by_product ? 2 / std::sqrt(float(model.n_features + 3)) : 0;
  Selection<uint32_t> best({std::max(2 * count, size_t(12 * effort_.breadth))});
  for (uint32_t cell = 0; cell < model.n_cells;) {
    Hit hits[kSinkHits], *next = hits;
    const uint32_t limit = *best.limit();
    for (const size_t end = std::min(cell + kSinkHits, model.n_cells); cell < end; ++cell) {
      const float key =
          to_centres_[cell] - (optimism ? optimism * job_.cells.cells[cell].radius : 0);
      *next = {ordered_bits(std::bit_cast<uint32_t>(key)), cell};
      next += next->distance <= limit;
    }
    best.add({hits, next});
  }
  order_ = best.finish();
}

// Returns the new ranks, or none if they would pass the budget.
RowRange CellWalk::plan(size_t n_cells) {
  const RowRange ranks{first_strips_.size(), std::min(n_cells, job_.model.n_cells)};
  if (ranks.end > order_.size()) rank_cells(ranks.end);
  size_t n_strips = 0, n_remote = 0;
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) {
    n_strips += job_.cells.cells[cell_at(rank)].n_strips();
    n_remote += job_.model.is_remote(cell_at(rank));
  }
  spent_ += double(ranks.size()) * job_.per_cell + double(n_remote) * job_.per_tables +
            double(n_strips) * job_.per_strip;
  if (!is_within_budget()) return {};
  first_strips_.reserve(ranks.end), strips_.reserve(strips_.size() + n_strips);
  for (size_t rank = ranks.begin; rank < ranks.end; ++rank) {
    const Cell& cell = job_.cells.cells[cell_at(rank)];
    first_strips_.push_back(uint32_t(strips_.size()));
    for (size_t i = 0; i < cell.n_strips(); ++i) {
      strips_.push_back({cell.rows() + i * kStripRows, uint32_t(rank)});
    }
  }
  return ranks;
}

void CellWalk::scan_planned() {
  for (size_t rank = 0; rank < first_strips_.size(); ++rank) {
    if (rank + 1 < first_strips_.size()) prefetch(rank + 1);
    scan(rank);
  }
}

RowRange CellWalk::next_round() {
  const size_t n_scanned = first_strips_.size();
  if (!is_within_budget() || n_scanned == job_.model.n_cells) return {};
  const size_t n_needed = std::max(job_.n_witnesses, effort_.fixed_depth.value_or(0));
  if (pool_->held().size() < n_needed || is_home(n_scanned - 1)) return plan(2 * n_scanned);
  Selection<uint32_t> witnesses({job_.n_witnesses});
  witnesses.add(pool_->held());
  TypicalPlace place;
  for (const Hit& hit : witnesses.best()) place.add(strips_[hit.row / kStripRows].rank + 1);
  const double wanted = effort_.breadth * place.value();
  // A little more than is wanted saves another round.
  return wanted > double(n_scanned) ? plan(size_t(1.15 * wanted) + 1) : RowRange{};
}

bool CellWalk::is_home(size_t rank) const {
  return !job_.model.by_product && effort_.fixed_depth != 0 &&
         to_centres_[cell_at(rank)] <= kHomeRatio * to_centres_[cell_at(0)];
}

Tables CellWalk::tables_for(size_t cell) {
  const CellModel& model = job_.model;
  const bool is_remote = model.is_remote(cell);
  if (!is_remote && shared_tables_) return *shared_tables_;
  const Tables tables =
      cell_kernels().fill_tables(weights_, model.centre_weights(cell), model.n_pairs,
                                 &entries_[is_remote * entries_.size() / 2]);
  if (!is_remote) shared_tables_ = tables;
  return tables;
}

void CellWalk::prefetch(size_t rank) const {
  const CellModel& model = job_.model;
  const size_t cell = cell_at(rank);
  if (model.is_remote(cell))
    prefetch_bytes(model.centre_weights(cell), model.n_weights * sizeof(float));
  prefetch_bytes(job_.cells.cells[cell].bytes.get(), 2 * strip_bytes(model.n_pairs));
}

void CellWalk::scan(size_t rank) {
  const Cell& cell = job_.cells.cells[cell_at(rank)];
  const uint64_t* mask = job_.candidates.mask.get();
  CellQuery query{tables_for(cell_at(rank)), to_centres_[cell_at(rank)], 0, nullptr, 0};
  if (is_home(rank)) {
    query.reaches = cell.reaches();
    // Five deviations of the tables' rounding, and that of float32.
    query.tolerance =
        0.73f * query.tables.slope * std::sqrt(float(job_.model.n_bits)) + 1e-5f * length_;
  }
  Hit hits[kSinkHits + kStripRows];
  for (size_t strip = 0; strip < cell.n_strips();) {
    const uint32_t limit = *pool_->limit();
    query.limit = limit == UINT32_MAX ? FLT_MAX : limit == 0 ? -FLT_MAX : float_of(limit);
    HitSink sink{hits, 0, std::min(pool_->room(), kSinkHits), 0};
    strip = cell_kernels().scan(query, cell.bytes.get(), strip, cell.n_strips(),
                                first_strips_[rank] * kStripRows, sink);
    if (mask) {
      const auto is_barred = [&](Hit hit) { return !is_marked(mask, row_of(hit)); };
      sink.count = std::remove_if(hits, hits + sink.count, is_barred) - hits;
    }
    for (size_t i = 0; query.reaches && i < sink.count; ++i)
      n_within_reach_ += hits[i].distance == 0;
    if (sink.count) pool_->add({hits, sink.count});
  }
}

uint32_t CellWalk::row_of(Hit hit) const {
  const uint32_t row = strips_[hit.row / kStripRows].rows[hit.row % kStripRows];
  if (row >= job_.cells.n_rows) throw std::invalid_argument("the index is damaged");
  return row;
}

double CellWalk::estimate_of(Hit hit) const {
  return from_frame_.offset + from_frame_.unit * float_of(hit.distance);
}

// Scans the same cells again if the pool was too small. The earlier ranking stays its start.
void CellWalk::pool_at_least(size_t depth) {
  if (depth <= ranked_.size() || ranks_all_) return;
  spent_ += double(strips_.size()) * job_.per_strip + 100 * double(depth);
  if (!is_within_budget()) return;
  pool_.emplace(SelectionRule<uint32_t>{4 * depth});
  n_within_reach_ = 0;
  scan_planned();
  ranked_ = pool_->finish();
  ranks_all_ = ranked_.size() < 4 * depth;
}

bool CellWalk::has_measured_enough(Selection<uint64_t>& nearest) const {
  const auto finds = nearest.best();
  const Neighbour last = *std::max_element(finds.begin(), finds.end());
  const auto in_frame = [&](Neighbour found) {
    return (distance_of(found.distance) - from_frame_.offset) / from_frame_.unit;
  };
  std::vector<Trial> trials;
  trials.reserve(measured_.size());
  TypicalPlace place;
  for (size_t i = 0; i < measured_.size(); ++i) {
    if (!(last < measured_[i])) place.add(i + 1);
    if (i >= n_within_reach_)
      trials.push_back({float_of(ranked_[i].distance), in_frame(measured_[i])});
  }
  return place.lateness(measured_.size()) <= kMaxLateness &&
         expected_misses(trials, in_frame(last)) <= effort_.miss * double(finds.size());
}

bool CellWalk::measure_enough(Selection<uint64_t>& nearest) {
  const std::optional<size_t> fixed = effort_.fixed_depth;
  std::vector<Hit> shortlist;
  measured_.reserve(ranked_.size());
  size_t depth = fixed ? std::max(job_.k, *fixed) : nearest.k() * 5 / 4 + 8 + n_within_reach_;
  for (;; depth += depth / 3) {
    // What the pool holds is tried before the cells are scanned again.
    if (!fixed && measured_.size() && measured_.size() < ranked_.size())
      depth = std::min(depth, ranked_.size());
    spent_ += double(depth - measured_.size()) * job_.per_measure;
    pool_at_least(depth);
    if (!is_within_budget()) return false;
    shortlist.resize(std::min(depth, ranked_.size()) - measured_.size());
    for (size_t i = 0; i < shortlist.size(); ++i)
      shortlist[i].row = row_of(ranked_[measured_.size() + i]);
    job_.exact.rerank(query_, shortlist, job_.workers, [&](Neighbour found) {
      measured_.push_back(found);
      nearest.offer(found);
    });
    if (fixed || measured_.size() < depth || has_measured_enough(nearest)) return true;
  }
}

std::optional<std::vector<Neighbour>> CellWalk::finish() {
  if (!is_within_budget()) return std::nullopt;
  ranked_ = pool_->finish();
  Selection<uint64_t> nearest({std::max(job_.k, kRowWitnesses)});
  if (effort_.fixed_depth == 0) {
    for (const Hit& hit : std::span(ranked_).first(std::min(job_.k, ranked_.size()))) {
      const double distance =
          job_.model.by_product ? estimate_of(hit) : std::max(estimate_of(hit), 0.0);
      nearest.offer({key_of(distance), row_of(hit)});
    }
  } else if (!measure_enough(nearest)) {
    return std::nullopt;
  }
  // The newest rows have no cell yet.
  std::vector<Hit> newest;
  for (uint32_t row = uint32_t(job_.cells.n_rows); row < job_.exact.base.n_rows(); ++row) {
    if (is_marked(job_.candidates.mask.get(), row)) newest.push_back({0, row});
  }
  job_.exact.rerank(query_, newest, job_.workers, [&](Neighbour found) { nearest.offer(found); });
  auto found = nearest.finish();
  found.resize(std::min(job_.k, found.size()));
  return found;
}

}  // namespace hashldl
