#include <algorithm>

#include "trees/growing.hpp"

namespace hashldl {
namespace {

class ForestGrower {
 public:
  ForestGrower(const LabelledBins& data, const ForestSettings& settings)
      : bins_(data.bins),
        settings_(settings),
        n_labels_(data.n_labels),
        width_((n_labels_ + 4) / 4 * 4),
        values_(bins_.n_rows * width_),
        sums_(width_ * kCuts),
        left_(width_),
        spare_(bins_.n_rows),
        random_{settings.seed} {
    for (size_t i = 0; i < bins_.n_rows; ++i) {
      for (size_t k = 0; k < n_labels_; ++k) {
        values_[i * width_ + k] = data.weights[i] * data.labels[i * n_labels_ + k];
      }
      values_[i * width_ + n_labels_] = data.weights[i];
    }
  }

  // Nodes are settled in their own order, which is that of the leaves' values.
  void grow(std::span<uint32_t> all, GrownTrees& trees) {
    const size_t root = trees.add_root();
    std::vector<std::span<uint32_t>> rows{all};
    std::vector<float> totals(width_);
    add_up(all, totals.data());
    for (size_t node = 0; node < rows.size(); ++node) {
      float* total = &totals[node * width_];
      if (!find_cut(rows[node], total)) {
        // Sums that came by subtraction would spoil a light leaf beside heavy ones.
        add_up(rows[node], total);
        const float weight = std::max(total[n_labels_], 1e-30f);
        for (size_t k = 0; k < n_labels_; ++k) trees.values.push_back(total[k] / weight);
        continue;
      }
      trees.split(root + node, column_, cut_);
      const size_t n_left = bins_.partition(rows[node], column_, cut_, spare_.data());
      rows.push_back(rows[node].first(n_left));
      rows.push_back(rows[node].subspan(n_left));
      totals.insert(totals.end(), left_.begin(), left_.end());
      for (size_t k = 0; k < width_; ++k) totals.push_back(totals[node * width_ + k] - left_[k]);
    }
  }

 private:
  void add_up(std::span<const uint32_t> rows, float* total) const {
    std::fill_n(total, width_, 0);
    for (const uint32_t row : rows) {
      for (size_t k = 0; k < width_; ++k) total[k] += values_[row * width_ + k];
    }
  }

  bool find_cut(std::span<const uint32_t> rows, const float* total) {
    const float weight = total[n_labels_], least = settings_.min_weight;
    if (rows.size() < 2 || weight < 2 * least) return false;
    float best = 1e-9f;
    bool is_found = false;
    // A few more tries, rather than a large leaf, where most columns are constant.
    for (size_t i = 0; i < settings_.n_tries * (is_found ? 1 : 3); i += kCuts) {
      const size_t first = random_.below(bins_.n_columns);
      const uint8_t* columns = bins_.values.data() + first;
      const uint8_t* a = columns + rows[random_.below(rows.size())] * bins_.stride;
      const uint8_t* b = columns + rows[random_.below(rows.size())] * bins_.stride;
      uint8_t cuts[kCuts];
      for (size_t j = 0; j < kCuts; ++j) {
        const size_t low = std::min(a[j], b[j]), high = std::max(a[j], b[j]);
        cuts[j] = low < high ? low + random_.below(high - low) : low - (low && random_.below(2));
      }
      split_kernels().sum_below(columns, bins_.stride, cuts, rows.data(), rows.size(),
                                values_.data(), width_, sums_.data());
      const float* below = &sums_[n_labels_ * kCuts];
      float squares[kCuts] = {};
      for (size_t k = 0; k < n_labels_; ++k) {
        const float mean = total[k] / weight;
        for (size_t j = 0; j < kCuts; ++j) {
          const float excess = sums_[k * kCuts + j] - below[j] * mean;
          squares[j] += excess * excess;
        }
      }
      for (size_t j = 0; j < kCuts && (i + j < settings_.n_tries || !is_found); ++j) {
        const float above = weight - below[j];
        const size_t column = (first + j) % bins_.n_columns;
        const float gain = squares[j] * weight / (below[j] * above);
        if (!(gain > best && below[j] >= least && above >= least)) continue;
        if (cuts[j] + 1u >= bins_.n_bins(column)) continue;
        best = gain, is_found = true, column_ = column, cut_ = cuts[j];
        for (size_t k = 0; k < width_; ++k) left_[k] = sums_[k * kCuts + j];
      }
    }
    return is_found;
  }

  const Bins& bins_;
  ForestSettings settings_;
  size_t n_labels_, width_;
  std::vector<float> values_;  // Each row's weighted labels, and then its weight.
  std::vector<float> sums_, left_;
  std::vector<uint32_t> spare_;
  TreeRandom random_;
  uint32_t column_ = 0, cut_ = 0;
};

}  // namespace

GrownTrees grow_forest(const LabelledBins& data, std::vector<uint32_t> rows,
                       const ForestSettings& settings, Workers& workers) {
  GrownTrees trees;
  ForestGrower grower(data, settings);
  for (size_t i = 0; i < settings.n_trees; ++i) {
    workers.check_cancelled();
    std::vector<uint32_t> own = rows;
    grower.grow(own, trees);
  }
  return trees;
}

}  // namespace hashldl
