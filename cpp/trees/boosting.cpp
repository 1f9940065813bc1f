#include <algorithm>
#include <cmath>

#include "trees/growing.hpp"

namespace hashldl {
namespace {

constexpr float kLargestStep = 4, kLeastProbability = 1e-12f;
// Gains below this share of the best loss so far do not put off stopping.
constexpr double kProgress = 2e-4;

struct Leaf {
  uint32_t node = 0;
  std::span<uint32_t> rows;
  std::vector<float> histogram;  // Every slot, and then the total.
  float gain = 0;
  uint32_t column = 0, cut = 0;
};

class Booster {
 public:
  Booster(const LabelledBins& data, const float* prior, const BoostSettings& settings)
      : data_(data),
        bins_(data.bins),
        settings_(settings),
        n_labels_(data.n_labels),
        width_((n_labels_ + 4) / 4 * 4),
        probabilities_(bins_.n_rows * n_labels_),
        slopes_(bins_.n_rows * 2 * width_),
        scratch_(2 * width_),
        factors_(2 * settings.max_leaves * n_labels_),
        spare_(bins_.n_rows),
        leaves_(settings.max_leaves),
        random_{settings.seed} {
    for (size_t i = 0; i < bins_.n_rows; ++i) {
      std::fill_n(&probabilities_[i * n_labels_], n_labels_, 1);
      move(i, prior);
    }
  }

  // Grows a tree, best leaf first, and moves the rows' probabilities by it.
  void add_tree(std::span<uint32_t> rows, GrownTrees& trees) {
    const uint32_t root = leaves_[0].node = trees.add_root();
    leaves_[0].rows = rows;
    count(leaves_[0]);
    find_cut(leaves_[0]);
    auto end = leaves_.begin() + 1;
    for (; end != leaves_.end(); ++end) {
      Leaf& best = *std::ranges::max_element(leaves_.begin(), end, {}, &Leaf::gain);
      if (!(best.gain > 0)) break;
      split(best, *end, trees);
    }
    std::ranges::sort(leaves_.begin(), end, {}, &Leaf::node);
    for (const Leaf& leaf : std::span(leaves_.begin(), end)) {
      float* factors = &factors_[(leaf.node - root) * n_labels_];
      const float* sums = total(leaf);
      // Each label's step ignores that the others move the opposite way.
      const float rate = settings_.rate * (n_labels_ - 1) / n_labels_;
      for (size_t k = 0; k < n_labels_; ++k) {
        const float step = sums[k] / (std::abs(sums[width_ + k]) + settings_.ridge);
        trees.values.push_back(rate * std::clamp(step, -kLargestStep, kLargestStep));
        factors[k] = std::exp(trees.values.back());
      }
      for (const uint32_t row : leaf.rows) move(row, factors);
    }
  }

  // Moves rows that the last tree did not see.
  void follow(const std::vector<uint32_t>& rows, const GrownTrees& trees) {
    for (const uint32_t row : rows) {
      uint32_t at = trees.roots.back();
      for (auto node = trees.nodes[at]; node.left; node = trees.nodes[at]) {
        at = node.left + (bins_.at(row, node.column) > node.cut);
      }
      move(row, &factors_[(at - trees.roots.back()) * n_labels_]);
    }
  }

  double divergence(const std::vector<uint32_t>& rows) const {
    double sum = 0;
    for (const uint32_t row : rows) {
      for (size_t at = row * n_labels_; at < (row + 1) * n_labels_; ++at) {
        const float degree = data_.labels[at];
        if (degree > kLeastProbability) {
          sum += data_.weights[row] * degree * std::log(degree / probabilities_[at]);
        }
      }
    }
    return sum;
  }

 private:
  void move(size_t row, const float* factors) {
    float *p = &probabilities_[row * n_labels_], *slopes = &slopes_[row * 2 * width_], sum = 0;
    for (size_t k = 0; k < n_labels_; ++k) sum += p[k] * factors[k];
    const float weight = slopes[2 * width_ - 1] = data_.weights[row], scale = 1 / sum;
    for (size_t k = 0; k < n_labels_; ++k) {
      p[k] = std::max(p[k] * factors[k] * scale, kLeastProbability);
      slopes[k] = weight * (data_.labels[row * n_labels_ + k] - p[k]);
      slopes[width_ + k] = weight * p[k] * (1 - p[k]);
    }
  }

  const float* total(const Leaf& leaf) const { return &leaf.histogram.back() + 1 - 2 * width_; }

  void count(Leaf& leaf) {
    const size_t size = bins_.first_slots.back() * 2 * width_;
    leaf.histogram.assign(size + 2 * width_, 0);
    split_kernels().add_rows({bins_.starts.data(), bins_.slots.data()}, leaf.rows.data(),
                             leaf.rows.size(), slopes_.data(), width_, leaf.histogram.data(),
                             &leaf.histogram[size]);
  }

  void find_cut(Leaf& leaf) {
    const float* sums = total(leaf);
    leaf.gain = 0;
    if (sums[2 * width_ - 1] < 2 * settings_.min_weight) return;
    float unsplit = 0;
    for (size_t k = 0; k < n_labels_; ++k) {
      unsplit += sums[k] * sums[k] / (std::abs(sums[width_ + k]) + settings_.ridge);
    }
    for (size_t j = 0; j < bins_.n_columns; ++j) {
      if (random_.below(1024) >= 1024 * settings_.column_share) continue;
      const Cut cut = split_kernels().best_cut(
          &leaf.histogram[bins_.first_slots[j] * 2 * width_], bins_.n_bins(j), bins_.usual[j], sums,
          width_, settings_.ridge, settings_.min_weight, scratch_.data());
      if (cut.gain - unsplit > leaf.gain) {
        leaf.gain = cut.gain - unsplit, leaf.column = j, leaf.cut = cut.bin;
      }
    }
  }

  // Only the smaller side is counted. The parent becomes the larger, by subtraction.
  void split(Leaf& large, Leaf& small, GrownTrees& trees) {
    const size_t n_left = bins_.partition(large.rows, large.column, large.cut, spare_.data());
    large.node = trees.split(large.node, large.column, large.cut);
    small.node = large.node + 1;
    small.rows = large.rows.subspan(n_left);
    large.rows = large.rows.first(n_left);
    if (large.rows.size() < small.rows.size()) {
      std::swap(large.rows, small.rows);
      std::swap(large.node, small.node);
    }
    count(small);
    for (size_t i = 0; i < small.histogram.size(); ++i) large.histogram[i] -= small.histogram[i];
    find_cut(large);
    find_cut(small);
  }

  const LabelledBins& data_;
  const Bins& bins_;
  BoostSettings settings_;
  size_t n_labels_, width_;
  std::vector<float> probabilities_, slopes_, scratch_, factors_;
  std::vector<uint32_t> spare_;
  std::vector<Leaf> leaves_;
  TreeRandom random_;
};

}  // namespace

GrownTrees boost(const LabelledBins& data, const float* prior, std::vector<uint32_t> rows,
                 const std::vector<uint32_t>& held_out, const BoostSettings& settings,
                 Workers& workers) {
  GrownTrees trees;
  Booster booster(data, prior, settings);
  double best = booster.divergence(held_out);
  size_t n_trees = 0, n_nodes = 0, n_values = 0;
  for (size_t i = 0; i < settings.max_rounds && i < n_trees + settings.patience; ++i) {
    workers.check_cancelled();
    std::vector<uint32_t> own = rows;
    booster.add_tree(own, trees);
    booster.follow(held_out, trees);
    if (const double loss = booster.divergence(held_out); loss < best * (1 - kProgress)) {
      best = loss, n_trees = i + 1, n_nodes = trees.nodes.size(), n_values = trees.values.size();
    }
  }
  trees.roots.resize(n_trees);
  trees.nodes.resize(n_nodes);
  trees.values.resize(n_values);
  return trees;
}

}  // namespace hashldl
