#include "search/cell_walk.hpp"

#include <cfloat>

#include "search/stopping.hpp"

namespace hashldl {
namespace {

constexpr size_t kMostLinesAhead = 48;
// A stored row lies in its nearest cell, which may be any that is this close to a tie.
constexpr float kHomeRatio = 1.02f;
// Where the finds come later than this rank, cells yield so little that the breadth eases off. It
// stays well above 1.73, at which finds that are spread evenly would stop the walk.
constexpr double kLateRank = 4, kEasing = 0.45, kLeastBreadth = 2.2;
// A walk that goes by its margin keeps this share of the breadth, in case the margin misleads it.
constexpr double kBreadthBesideMargin = 0.4;
// It keeps all, if its witnesses' squared distance and its centre's differ by this factor. Far ones
// are beyond its own cluster, where the next could lie anywhere. Near ones may be mere noise.
constexpr float kUnlikeDistance = 4;
// The margin shrinks as nearer rows are found, so a round takes at most this many times the cells.
constexpr size_t kMostGrowth = 16;
// A query that needs many more cells tends to measure more rows, by this power of their growth.
constexpr double kWidening = 0.35;
// No calibration covers a query unlike the rows, so it is held to a stricter standard. It is likely
// to be hard, and must not add much to its exact search.
constexpr double kStrangersBreadth = 1.7, kStrangersMiss = 0.2, kStrangersBudget = 0.15;
// A budget this small adds little already, and an exact search of a large index is dear.
constexpr double kSmallBudget = 0.4;
// One that is this much stranger still seldom comes alone, so its exact search will be shared.
constexpr double kAlienShare = 0.5;

}  // namespace

WalkRoom::WalkRoom(const CellJob& job, size_t arena_bytes)
    : first_block(allocate<char>(arena_bytes)),
      arena(first_block.get(), arena_bytes, large_memory()),
      query(job.model.n_features),
      own_entries(allocate<uint8_t>(job.model.n_weights * kTableBytesPerWeight)),
      shortlist(job) {}

CellWalk::CellWalk(const CellJob& job, WalkRoom& room, size_t query)
    : entries_(static_cast<uint8_t*>(
          room.arena.allocate(job.model.n_weights * kTableBytesPerWeight, kCacheLine))),
      job_(job),
      room_(room),
      query_(query) {
  pool_.widen(job.pool_size(effort_), room.arena);
}

void CellWalk::prefetch_query() const {
  const VectorStore& queries = job_.exact.queries;
  const VectorStore::Segment& all = queries.segments()[0];
  if (!all.column_step) prefetch_bytes(queries.vector(all, query_), queries.row_bytes(all.element));
}

void CellWalk::to_frame(float* out) {
  job_.exact.queries.read(query_, room_.query.data());
  from_frame_ = job_.model.to_frame(room_.query.data(), out);
  // Between unit vectors, the cosine distance is half the squared one.
  if (job_.exact.metric == VectorMetric::kCosine) from_frame_.unit /= 2;
}

void CellWalk::note_if_strange(float to_centre) {
  if (is_stranger_ || !(to_centre > effort_.strange)) return;
  is_stranger_ = true;
  effort_.breadth *= kStrangersBreadth, effort_.miss *= kStrangersMiss;
  const bool is_alien = to_centre - effort_.strange > kAlienShare * std::abs(effort_.strange);
  if (is_alien || effort_.budget > kSmallBudget) effort_.budget = kStrangersBudget;
  if (is_alien) leeway_ = 0;
}

// Districts suit only queries that are like the rows.
bool CellWalk::lacks_cells() const {
  const bool has_skipped_cells = job_.model.centres->districts.centres && !was_ranked_as_stranger_;
  return n_wanted_ > order_.size() || (is_stranger_ && has_skipped_cells);
}

size_t CellWalk::cells_to_rank() const { return 2 * std::max(n_wanted_, job_.usual_cells + 8); }

size_t CellWalk::cells_to_compare() const {
  return is_stranger_ ? job_.model.n_cells : cells_to_rank();
}

std::span<Hit> CellWalk::nearest_cells(CentreResults to_centres, size_t count) {
  const std::span<Hit> cells = to_centres.lowest(count, room_.cells);
  for (Hit& cell : cells) {
    cell.row = to_centres.cell(cell.row);
    if (cell.row >= job_.model.n_cells) throw std::invalid_argument("the index is damaged");
  }
  sort(cells);
  return cells;
}

void CellWalk::rank_cells(const float* framed, CentreResults to_centres) {
  const bool is_first = order_.empty();
  was_ranked_as_stranger_ = is_stranger_;
  spent_ += double(to_centres.size) * job_.per_centre;
  float to_home = 0;
  if (is_first) {
    to_home = to_centres.values[ranking_kernels().least(to_centres.values, to_centres.home_size)];
    note_if_strange(to_home);
  }
  for (size_t at = 0; job_.model.by_product && at < to_centres.size; ++at)
    to_centres.values[at] -=
        job_.cells.optimism(std::min<size_t>(to_centres.cell(at), job_.model.n_cells - 1));
  is_first ? rank_first(framed, to_centres, to_home) : rank_again(to_centres);
  if (n_wanted_ > order_.size()) throw std::invalid_argument("the index is damaged");
}

void CellWalk::rank_first(const float* framed, CentreResults to_centres, float to_home) {
  const Centres& centres = *job_.model.centres;
  const RankingKernels& kernels = ranking_kernels();
  if (is_stranger_) pool_.widen(job_.pool_size(effort_), room_.arena);
  length_ = std::sqrt(kernels.squared_distance(framed, centres[centres.count], centres.width));

  const bool has_homes = !job_.model.by_product && effort_.fixed_depth != 0;
  const float last_home = has_homes ? std::max(to_home, kHomeRatio * to_home) : -INFINITY;
  const auto is_home = [&](Hit cell) { return float_of(cell.distance) <= last_home; };
  std::span<Hit> cells;
  for (size_t count = cells_to_rank();; count = 2 * cells.size()) {
    cells = nearest_cells(to_centres, count);
    if (cells.size() < count || !is_home(cells.back())) break;
  }
  order_.assign(cells.begin(), cells.end());
  to_nearest_ = float_of(order_[0].distance);
  // A row is found by itself only if its estimate is right, so these are not left to bytes.
  for (; n_homes_ < order_.size() && is_home(order_[n_homes_]); ++n_homes_) {
    Hit& home = order_[n_homes_];
    home.distance =
        key_of_float(kernels.squared_distance(framed, centres[home.row], centres.width));
  }
}

// More districts may bring nearer cells, which go after those that the walk is committed to.
void CellWalk::rank_again(CentreResults to_centres) {
  order_.resize(std::max<size_t>(n_planned_, n_homes_));
  const std::span<const Hit> cells =
      nearest_cells(to_centres, std::max(cells_to_rank(), order_.size()));
  std::vector<bool>& is_kept = room_.is_kept;
  is_kept.assign(job_.model.n_cells, false);
  for (const Hit& cell : order_) is_kept[cell.row] = true;
  order_.reserve(order_.size() + cells.size());
  std::ranges::copy_if(cells, std::back_inserter(order_),
                       [&](Hit cell) { return !is_kept[cell.row]; });
}

void CellWalk::fill_tables(const float* weights, float step) {
  tables_ =
      job_.kernels.fill_tables(weights, job_.model.no_weights(), job_.model.n_pairs, entries_);
  step_ = step;
}

bool CellWalk::lacks_exact_weights() const {
  const auto has_own_tables = [&](Hit cell) { return job_.model.has_own_tables(cell.row); };
  return !weights_ && std::ranges::any_of(order_, has_own_tables);
}

void CellWalk::keep_exact_weights(const float* weights) {
  const size_t n_weights = job_.model.n_weights;
  void* room = room_.arena.allocate(n_weights * sizeof(float), kCacheLine);
  weights_ = std::copy_n(weights, n_weights, static_cast<float*>(room)) - n_weights;
}

float CellWalk::to_centre(size_t rank) const {
  const Centres& centres = *job_.model.centres;
  const uint32_t cell = order_[rank].row;
  const float key = float_of(order_[rank].distance);
  if (job_.model.by_product) return (key + job_.cells.optimism(cell)) / centres.stretch(cell);
  return rank < n_homes_ ? key : centres.unstretched(cell, key, length_ * length_);
}

void CellWalk::plan(std::pmr::vector<Visit>& visits) {
  const CellModel& model = job_.model;
  const std::span<const Hit> cells(&order_[n_planned_], n_wanted_ - n_planned_);
  for (const Hit& cell : cells) {
    prefetch_bytes(&job_.cells.cells[cell.row], 1);
    model.centres->prefetch_shrinking(cell.row);
  }
  size_t n_strips = 0, n_own = 0;
  for (const Hit& cell : cells) {
    n_strips += job_.cells.cells[cell.row].n_strips();
    n_own += model.has_own_tables(cell.row);
  }
  spent_ += double(cells.size()) * job_.per_cell + double(n_own) * job_.per_tables +
            double(n_strips) * job_.per_strip;
  if (!is_within_budget()) return;

  if (runs_.size() + cells.size() > runs_.capacity())
    runs_.reserve(std::max(job_.usual_cells, 3 * (runs_.size() + cells.size()) / 2));
  for (; n_planned_ < n_wanted_; ++n_planned_) {
    const uint32_t rank = uint32_t(n_planned_), number = order_[rank].row;
    const Cell& cell = job_.cells.cells[number];
    if (cell.n_rows == 0) continue;
    visits.push_back({this, number, rank, uint32_t(runs_.size() * RowRun::kRows), to_centre(rank)});
    for (size_t i = 0; i < cell.n_rows; i += RowRun::kRows)
      runs_.push_back({cell.rows() + i, rank});
  }
}

void CellWalk::prefetch_state() const {
  prefetch_bytes(entries_, job_.model.n_pairs * kPairBits * kTableBytesPerWeight);
  prefetch_bytes(pool_.end(), 1);
}

void CellWalk::prefetch_lists() const {
  if (n_planned_ > job_.usual_cells / 8) prefetch_query();  // It may well be measured next.
  constexpr size_t kMostBytes = 1024;
  prefetch_bytes(pool_.end() - pool_.size(), std::min(pool_.size() * sizeof(Hit), kMostBytes));
  prefetch_bytes(runs_.data(), std::min(runs_.size() * sizeof(RowRun), kMostBytes));
  prefetch_bytes(order_.data(), std::min(order_.size() * sizeof(Hit), kMostBytes / 4));
}

void CellWalk::scan(const Visit& visit, std::span<const uint8_t> ahead) {
  const CellModel& model = job_.model;
  const Cell& cell = job_.cells.cells[visit.cell];
  const uint64_t* mask = job_.candidates.mask.get();
  const size_t n_strips = cell.n_strips();
  const size_t n_lines = std::min(ceil_div(ahead.size(), n_strips * kCacheLine), kMostLinesAhead);
  CellQuery query{tables_, visit.to_centre, 0, nullptr, 0, ahead.data(), n_lines};
  if (model.has_own_tables(visit.cell)) {
    query.tables = job_.kernels.fill_tables(weights_, model.centre_weights(visit.cell),
                                            model.n_pairs, room_.own_entries.get());
  }
  if (visit.rank < n_homes_) {
    query.reaches = cell.reaches();
    // Five deviations of the rounding of the tables, of float32 and of the query.
    query.tolerance = 0.73f * query.tables.slope * std::sqrt(float(model.n_bits)) + 1e-5f * length_;
    if (!model.has_own_tables(visit.cell)) query.tolerance += 3 * step_;
  }
  Hit hits[(kMostStrips + 1) * kStripRows];
  const uint32_t first_place = visit.first_place;
  for (size_t strip = 0; strip < n_strips;) {
    const uint32_t limit = pool_.limit();
    query.limit = limit == UINT32_MAX ? FLT_MAX : limit == 0 ? -FLT_MAX : float_of(limit);
    // The first limit is loose, so it is lowered soon.
    const size_t end = std::min(strip + (visit.rank ? kMostStrips : kMostStrips / 2), n_strips);
    size_t count = job_.kernels.scan(query, cell.bytes.get(), strip, end, first_place, hits);
    strip = end;
    if (mask) {
      const auto is_barred = [&](Hit hit) {
        const uint32_t row = cell.rows()[hit.row - first_place];
        return row < job_.cells.n_rows && !is_marked(mask, row);
      };
      count = std::remove_if(hits, hits + count, is_barred) - hits;
    }
    if (count) pool_.add({hits, count});
  }
}

// `witness` is about the squared distance of the last neighbour.
size_t CellWalk::count_within_margin(float witness) const {
  const auto root = [](float square) { return std::sqrt(std::max(square, 0.0f)); };
  const auto is_wanted = [&](const Hit& cell) {
    const float extra = root(float_of(cell.distance)) - root(to_nearest_);
    return is_within_margin(extra, root(witness), &cell - order_.data(), job_.margin);
  };
  if (n_planned_ == order_.size())
    return is_wanted(order_.back()) ? 3 * n_planned_ / 2 : n_planned_;
  const auto last = order_.begin() + std::min(kMostGrowth * n_planned_, order_.size());
  return std::partition_point(order_.begin() + n_planned_, last, is_wanted) - order_.begin();
}

size_t CellWalk::count_wanted_cells() {
  // The nearest cell gives a limit that the others pass seldom.
  if (n_planned_ == 1) {
    return 3 + (goes_by_margin() ? job_.usual_cells / 4 : size_t(1.5 * effort_.breadth));
  }
  const size_t n_needed = std::max(job_.n_witnesses, effort_.fixed_depth.value_or(0));
  const bool is_home = n_planned_ <= n_homes_;
  const std::span<Hit> best = pool_.best();
  if (best.size() < std::min(job_.model.n_copies * n_needed, pool_.k()) || is_home)
    return 2 * n_planned_;
  // The witnesses are the best estimates, with any that tie.
  const uint32_t bound =
      ordering_kernels().find_bound(best.data(), best.size(), job_.n_witnesses, 0);
  TypicalPlace place;
  uint32_t first = UINT32_MAX;
  for (const Hit& hit : best) {
    if (hit.distance > bound) continue;
    const uint32_t rank = runs_[hit.row / RowRun::kRows].rank;
    place.add(rank + 1), first = std::min(first, rank);
  }
  // Removals or a filter may have left only rows that are unlike the query.
  note_if_strange(float_of(order_[first].distance));
  const float witness = bound ? float_of(bound) : 0;
  const bool trusts_margin = goes_by_margin() && witness <= kUnlikeDistance * to_nearest_ &&
                             to_nearest_ <= kUnlikeDistance * witness;
  const double usual = place.value();
  const double easing = std::pow(kLateRank * std::sqrt(job_.depth) / usual, kEasing);
  double breadth = std::min(effort_.breadth, std::max(effort_.breadth * easing, kLeastBreadth));
  if (is_stranger_) breadth = effort_.breadth;
  if (trusts_margin) breadth = std::max(kLeastBreadth, kBreadthBesideMargin * breadth);
  // A little more than is wanted saves another round.
  const double wanted = usual * breadth;
  const size_t count = wanted > double(n_planned_) ? size_t(1.15 * wanted) + 1 : n_planned_;
  return goes_by_margin() ? std::max(count, count_within_margin(witness)) : count;
}

bool CellWalk::advance() {
  if (!is_within_budget()) return false;
  if (!has_all_cells_) n_wanted_ = std::min(count_wanted_cells(), job_.model.n_cells);
  has_all_cells_ = n_wanted_ == n_planned_;
  if (!has_all_cells_) {
    const double growth = std::pow(double(n_wanted_) / double(n_planned_), kWidening);
    if (n_planned_ > 1 && !effort_.fixed_depth)
      pool_.widen(size_t(growth * double(pool_.k())), room_.arena);
    return true;
  }
  if (measure()) return false;
  // The pool was too small, so the same cells are scanned again.
  spent_ += 100 * double(pool_.k());
  const size_t size = 4 * pool_.k();
  (pool_ = {}).widen(size, room_.arena);
  n_planned_ = 0, runs_.clear();
  return true;
}

// Returns false if it needs more rows than the pool held.
bool CellWalk::measure() {
  Shortlist& shortlist = room_.shortlist;
  shortlist.start(pool_.best(), runs_, from_frame_);
  job_.exact.queries.read(query_, room_.query.data());
  const double* query = room_.query.data();

  if (effort_.fixed_depth == 0) {
    shortlist.take_estimates();
  } else if (effort_.fixed_depth) {
    shortlist.measure_up_to(std::max(job_.k, *effort_.fixed_depth), query);
  } else {
    const double affordable = unspent() / job_.per_measure;
    const bool is_enough = shortlist.measure_enough(query, effort_.miss, affordable);
    spent_ += double(shortlist.n_measured()) * job_.per_measure;
    if (!is_within_budget()) return true;
    if (!is_enough && !pool_.has_lost_none()) return false;
  }
  found = shortlist.finish(query);
  return true;
}

}  // namespace hashldl
