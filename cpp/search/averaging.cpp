#include "search/averaging.hpp"

#include <algorithm>
#include <utility>

#include "core/buffer.hpp"
#include "core/row_table.hpp"
#include "kernels/vectors/rows.hpp"
#include "search/code_queries.hpp"

namespace hashldl {

std::vector<uint32_t> group_equal_codes(const uint64_t* codes, size_t n_rows, size_t n_words,
                                        uint32_t* group_of_row, Workers& workers) {
  RowTable table(n_rows, n_words);
  std::vector<uint32_t> first_rows;
  for (uint32_t row = 0; row < n_rows; ++row) {
    if (row % 65536 == 0) workers.check_cancelled();
    table.prefetch(codes + std::min<size_t>(row + 16, n_rows - 1) * n_words);
    uint32_t& first = table.slot(codes, codes + row * n_words);
    if (first == RowTable::kMissing) {
      first = row;
      group_of_row[row] = uint32_t(first_rows.size());
      first_rows.push_back(row);
    } else {
      group_of_row[row] = group_of_row[first];
    }
  }
  return first_rows;
}

void average_neighbours(const Groups& groups, const uint64_t* queries, size_t n_queries,
                        std::span<const size_t> ks, LeftOut left_out, Workers& workers,
                        double* means) {
  const size_t width = groups.n_values;
  const auto average = [&](size_t query, std::vector<Hit>&& hits) {
    std::vector<const double*> totals(hits.size());
    for (size_t i = 0; i < hits.size(); ++i) {
      totals[i] = groups.total(hits[i].row);
      prefetch_bytes(totals[i], width * sizeof(double));
    }
    const uint32_t own_group =
        left_out.rows ? left_out.group_of_row[left_out.rows[query]] : UINT32_MAX;
    const auto size_of = [&](const Hit& hit) {
      return groups.sizes[hit.row] - (hit.row == own_group);
    };
    const auto add = [&](size_t begin, size_t end, double* sum) {
      row_kernels().add_up(totals.data() + begin, end - begin, width, sum);
      for (size_t i = begin; left_out.rows && i < end; ++i) {
        if (hits[i].row != own_group) continue;
        for (size_t j = 0; j < width; ++j)
          sum[j] -= groups.values[left_out.rows[query] * width + j];
      }
    };
    // The hits from `begin` to `end` are the tie at the k-th distance.
    std::vector<double> nearer(width);
    size_t n_summed = 0, begin = 0, end = 0, n_nearer = 0, n_tied = 0;
    for (size_t i = 0; i < ks.size(); ++i) {
      while (n_nearer + n_tied < ks[i] && end < hits.size()) {
        n_nearer += std::exchange(n_tied, 0);
        for (begin = end; end < hits.size() && hits[end].distance == hits[begin].distance; ++end) {
          n_tied += size_of(hits[end]);
        }
      }
      add(std::exchange(n_summed, begin), begin, nearer.data());
      const size_t k = std::min(ks[i], n_nearer + n_tied);
      const double share = n_tied ? double(k - n_nearer) / double(n_tied) : 0;
      double* mean = means + (i * n_queries + query) * width;
      std::fill_n(mean, width, 0.0);
      add(begin, end, mean);
      for (size_t j = 0; j < width; ++j) mean[j] = (nearer[j] + share * mean[j]) / double(k);
    }
  };
  const SelectionRule rule{ks.back() + (left_out.rows ? 1 : 0), UINT32_MAX, groups.sizes};
  scan(groups.codes, nullptr,
       code_queries(queries, n_queries, groups.codes.n_bits(), CodeMetric::kHamming), rule, workers,
       average);
}

}  // namespace hashldl
