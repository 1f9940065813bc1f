#include "index/centre_comparer.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "core/key_sort.hpp"
#include "kernels/codes/ordering.hpp"

namespace hashldl {
namespace {

// The districts that a row is placed among hold most of its nearest cells, up to this share of
// their own. More cells need more districts, by this power.
constexpr double kNearestShare = 0.047, kWidening = 0.6;

size_t with_spare(size_t n_vectors) { return n_vectors == 1 ? 1 : n_vectors + kQueryPadding; }

}  // namespace

std::span<Hit> CentreResults::lowest(size_t count, Scratch<Hit>& room) const {
  Hit* hits = room.room_for(size + 16);
  return {hits, ranking_kernels().lowest(values, size, count, hits)};
}

CentreComparer::CentreComparer(const Centres& centres, size_t n_vectors)
    : centres_(centres), vectors_(zeroed<float>(with_spare(n_vectors) * centres.width)) {
  if (centres.districts.centres) {
    of_districts_ = std::make_unique<CentreComparer>(*centres.districts.centres, 0);
    of_districts_->vectors_ = vectors_;
  }
}

CentreResults CentreComparer::results(size_t i) const {
  const size_t start = plan_->starts[i];
  return {results_.data() + start, plan_->starts[i + 1] - start, plan_->home_ends[i] - start,
          plan_->first_cells.data() + start / kBytePanelColumns};
}

// Lists the vector's visits, with those to its homes first.
void CentreComparer::choose_districts(size_t i, size_t count) {
  const Districts& districts = centres_.districts;
  const CentreResults found = of_districts_->results(i);
  const OrderingKernels& ordering = ordering_kernels();
  const size_t n_all = districts.centres->count, first = unsorted_.size();
  const double from_homes = kNearestShare * double(districts.n_homes * centres_.count / n_all);
  const double widening = std::pow(std::max(double(count) / from_homes, 1.0), kWidening);
  // Districts may be so small that the usual number of them holds too few cells.
  for (size_t n = size_t(double(districts.n_homes) * widening);; n *= 2) {
    n = std::min(n, n_all);
    const std::span<Hit> listed = found.lowest(n, nearest_districts_);
    if (listed.size() < n) throw std::invalid_argument("the index is damaged");
    Hit* hits = listed.data();
    uint32_t bound =
        ordering.find_bound(hits, listed.size(), n, n > districts.n_homes ? n / 16 : 0);
    const size_t n_chosen = ordering.keep_within(hits, listed.size(), bound);
    if (n > districts.n_homes) bound = ordering.find_bound(hits, n_chosen, districts.n_homes, 0);

    unsorted_.resize(first + n_chosen);
    size_t n_homes = 0, n_cells = 0;
    for (size_t j = 0; j < n_chosen; ++j) {
      const uint32_t district = found.cell(hits[j].row);
      const bool is_home = hits[j].distance <= bound;
      unsorted_[first + (is_home ? n_homes : n_chosen - 1 - (j - n_homes))] = {district,
                                                                               uint32_t(i), 0};
      n_homes += is_home;
      n_cells += districts.sizes[2 * district] + districts.sizes[2 * district + 1];
    }
    n_homes_[i] = uint32_t(n_homes);
    if (n_cells >= count || n == n_all) return;
  }
}

void CentreComparer::place_results() {
  const Centres& c = centres_;
  Plan& plan = own_plan_;
  uint32_t place = 0;
  for (size_t i = 0, at = 0; i < plan.n_vectors; plan.starts[++i] = place) {
    for (const size_t first = at; at < unsorted_.size() && unsorted_[at].vector == i; ++at) {
      Visit& visit = unsorted_[at];
      visit.place = place;
      place += c.near_runs_[visit.district].n_columns + c.remote_runs_[visit.district].n_columns;
      if (at + 1 == first + n_homes_[i]) plan.home_ends[i] = place;
    }
  }
  // Most runs take one step, which writes past their end, as a loop of their own length would not.
  constexpr uint32_t kStep = 8;
  uint32_t* next = plan.first_cells.room_for(place / kBytePanelColumns + kStep);
  for (const Visit& visit : unsorted_) {
    for (const auto& run : {c.near_runs_[visit.district], c.remote_runs_[visit.district]}) {
      const uint32_t n_panels = run.n_columns / kBytePanelColumns;
      for (uint32_t panel = 0; panel < n_panels; panel += kStep) {
        for (uint32_t j = 0; j < kStep; ++j)
          (next + panel)[j] = run.first_cell + (panel + j) * uint32_t(kBytePanelColumns);
      }
      next += n_panels;
    }
  }
}

void CentreComparer::compare(std::span<const size_t> counts, bool by_product) {
  own_plan_.n_vectors = counts.size();
  unsorted_.clear();
  if (of_districts_) {
    of_districts_->compare(counts, false);
    for (size_t i = 0; i < counts.size(); ++i) choose_districts(i, counts[i]);
  } else {
    for (uint32_t i = 0; i < counts.size(); ++i) unsorted_.push_back({0, i, 0}), n_homes_[i] = 1;
  }
  place_results();
  if (counts.size() == 1) {
    own_plan_.visits.swap(unsorted_);
  } else {
    sort_by_key(unsorted_, &Visit::district, centres_.near_runs_.size(), own_plan_.visits);
  }
  carry_out(own_plan_, by_product);
}

void CentreComparer::compare_like(const CentreComparer& other) { carry_out(*other.plan_, false); }

void CentreComparer::carry_out(const Plan& plan, bool by_product) {
  const RankingKernels& kernels = ranking_kernels();
  const Centres& c = centres_;
  plan_ = &plan;
  float* results = results_.room_for(plan.starts[plan.n_vectors]);
  int8_t* bytes = bytes_.room_for(plan.n_vectors * rounded_size(c.width));
  RoundedVector rounded[kMostVectors];
  for (size_t i = 0; i < plan.n_vectors; ++i)
    rounded[i] =
        kernels.round_vector(vector(i), c.width, by_product, bytes + i * rounded_size(c.width));
  const std::span<const Visit> visits = plan.visits;
  for (size_t first = 0, end = 0; first < visits.size(); first = end) {
    const uint32_t district = visits[first].district;
    Meeting meetings[kMostVectors];
    for (; end < visits.size() && visits[end].district == district; ++end)
      meetings[end - first] = {&rounded[visits[end].vector], results + visits[end].place};
    const Centres::Run& run = c.near_runs_[district];
    const size_t next = end < visits.size() ? c.near_runs_[visits[end].district].first_column : 0;
    kernels.compare_rounded(meetings, end - first,
                            c.near_.panels(run.first_column, run.n_columns, by_product, next));
    if (c.remote_runs_[district].n_cells)
      compare_remote(c.remote_runs_[district], run.n_columns, visits.subspan(first, end - first),
                     by_product);
  }
}

void CentreComparer::compare_remote(const Centres::Run& run, size_t offset,
                                    std::span<const Visit> visits, bool by_product) {
  const size_t width = centres_.width, n_spare = with_spare(visits.size());
  float* gathered = gathered_.room_for(n_spare * width);
  float* found = remote_results_.room_for(n_spare * run.n_columns);
  for (size_t i = 0; i < n_spare; ++i)
    std::copy_n(vector(visits[i % visits.size()].vector), width, gathered + i * width);
  const RankingKernels& kernels = ranking_kernels();
  (by_product ? kernels.products : kernels.squared_distances)(
      {gathered, visits.size(), width, found, run.n_columns},
      centres_.remote_.panels(run.first_column, run.n_columns));
  for (size_t i = 0; i < visits.size(); ++i) {
    float* out = results_.data() + visits[i].place + offset;
    std::copy_n(found + i * run.n_columns, run.n_cells, out);
    std::fill(out + run.n_cells, out + run.n_columns, INFINITY);
  }
}

}  // namespace hashldl
