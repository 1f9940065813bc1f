#include "search/averaging.hpp"

#include <algorithm>
#include <utility>

#include "core/row_table.hpp"
#include "kernels/vectors/rows.hpp"
#include "search/code_probes.hpp"

namespace hashldl {

Groups::Groups(const uint64_t* rows, size_t n_rows, size_t n_words, Workers& workers)
    : group_of_row(n_rows) {
  RowTable table(n_rows, n_words);
  for (uint32_t row = 0; row < n_rows; ++row) {
    if (row % 4096 == 0) workers.check_cancelled();
    table.prefetch(rows + std::min<size_t>(row + 16, n_rows - 1) * n_words);
    uint32_t& first = table.slot(rows, rows + row * n_words);
    if (first == RowTable::kMissing) {
      first = row;
      group_of_row[row] = uint32_t(first_rows.size());
      first_rows.push_back(row);
      sizes.push_back(0);
    }
    ++sizes[group_of_row[row] = group_of_row[first]];
  }
}

Averager::Averager(std::shared_ptr<const Groups> groups, std::shared_ptr<const double[]> values,
                   size_t width)
    : groups_(std::move(groups)), values_(std::move(values)), width_(width) {
  const auto& [group_of_row, first_rows, sizes] = *groups_;
  sums_.resize(width * (sizes.size() - std::count(sizes.begin(), sizes.end(), 1u)));
  for (size_t group = 0, n_shared = 0; group < sizes.size(); ++group) {
    totals_.push_back(sizes[group] == 1 ? values_.get() + first_rows[group] * width
                                        : sums_.data() + n_shared++ * width);
  }
  const double* row = values_.get();
  for (const uint32_t group : group_of_row) {
    double* sum = const_cast<double*>(totals_[group]);
    for (size_t j = 0; sizes[group] > 1 && j < width; ++j) sum[j] += row[j];
    row += width;
  }
}

bool Averager::average(std::span<const Hit> hits, std::span<const size_t> ks, uint32_t own_row,
                       size_t stride, double* means) const {
  std::vector<const double*> totals(hits.size());
  for (size_t i = 0; i < hits.size(); ++i) {
    totals[i] = totals_[hits[i].row];
    prefetch_bytes(totals[i], width_ * sizeof(double));
  }
  const uint32_t own_group = own_row == kNoRow ? kNoRow : groups_->group_of_row[own_row];
  const auto add = [&](size_t begin, size_t end, double* sum) {
    row_kernels().add_up(totals.data() + begin, end - begin, width_, sum);
    for (size_t i = begin; own_row != kNoRow && i < end; ++i) {
      if (hits[i].row != own_group) continue;
      for (size_t j = 0; j < width_; ++j) sum[j] -= values_[own_row * width_ + j];
    }
  };
  // The hits from `begin` to `end` are the tie at the k-th distance.
  std::vector<double> nearer(width_);
  size_t n_summed = 0, begin = 0, end = 0, n_nearer = 0, n_tied = 0;
  for (size_t i = 0; i < ks.size(); ++i) {
    while (n_nearer + n_tied < ks[i] && end < hits.size()) {
      n_nearer += std::exchange(n_tied, 0);
      for (begin = end; end < hits.size() && hits[end].distance == hits[begin].distance; ++end) {
        n_tied += groups_->sizes[hits[end].row] - (hits[end].row == own_group);
      }
    }
    add(std::exchange(n_summed, begin), begin, nearer.data());
    const size_t k = std::min(ks[i], n_nearer + n_tied);
    const double share = n_tied ? double(k - n_nearer) / double(n_tied) : 0;
    double* mean = means + i * stride;
    std::fill_n(mean, width_, 0.0);
    add(begin, end, mean);
    for (size_t j = 0; j < width_; ++j) mean[j] = (nearer[j] + share * mean[j]) / double(k);
  }
  return end == hits.size();
}

void Averager::average_nearest(const BlockStore& codes, const BoxedCodes* boxes,
                               const uint64_t* queries, size_t n_queries,
                               std::span<const size_t> ks, const uint32_t* own_rows,
                               Workers& workers, double* means) const {
  const Probes probes = code_probes(queries, n_queries, codes.n_bits(), CodeMetric::kHamming);
  const SelectionRule<uint32_t> rule{.k = ks.back() + (own_rows ? 1 : 0),
                                     .weights = groups_->sizes.data()};
  const auto deliver = [&](size_t query, auto&& hits) {
    const uint32_t own_row = own_rows ? own_rows[query] : kNoRow;
    average(hits, ks, own_row, n_queries * width_, means + query * width_);
  };
  if (boxes) return boxes->search(codes, queries, n_queries, rule, workers, deliver);
  search(block_scanner(codes, nullptr, probes), rule, workers, deliver);
}

}  // namespace hashldl
