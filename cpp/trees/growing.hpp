// Growing trees whose leaves hold a value for every label. One call uses one thread.
#pragma once

#include "trees/bins.hpp"

namespace hashldl {

struct LabelledBins {
  const Bins& bins;
  const float* labels;  // n_rows x n_labels
  const float* weights;
  size_t n_labels;
};

struct ForestSettings {
  size_t n_trees, n_tries;  // A try is a column, with one random cut.
  float min_weight;
  uint64_t seed;
};

// Extremely randomised trees (Geurts, Ernst & Wehenkel 2006). A leaf holds its rows' mean labels.
GrownTrees grow_forest(const LabelledBins& data, std::vector<uint32_t> rows,
                       const ForestSettings& settings, Workers& workers);

struct BoostSettings {
  size_t max_rounds, patience, max_leaves;
  float rate, ridge, min_weight, column_share;
  uint64_t seed;
};

// Newton boosting on the cross-entropy with soft labels, from the distribution `prior`. The leaves
// add up to logits. It keeps as many rounds as do best on the rows `held_out`.
GrownTrees boost(const LabelledBins& data, const float* prior, std::vector<uint32_t> rows,
                 const std::vector<uint32_t>& held_out, const BoostSettings& settings,
                 Workers& workers);

}  // namespace hashldl
