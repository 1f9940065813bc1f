// Keeps one query's nearest rows while a scan reports candidates in row order.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "kernels/codes/distances.hpp"

namespace hashldl {

struct SelectionRule {
  size_t k;
  uint32_t max_distance = UINT32_MAX;
  // With weights, a row counts that many times (at least once) and all that tie with the k-th
  // stay, as may some beyond. Without, the earliest rows win a tie.
  const uint32_t* weights = nullptr;
  bool sorted = true;  // Otherwise the rows are left in their own order.
};

// The rank, in a sample with this share of all rows, that seldom falls within the top k of all: the
// expected number, and 3.5 deviations more.
inline size_t safe_rank(size_t k, double share) {
  const double expected = double(k) * share;
  return std::min(k, size_t(expected + 3.5 * std::sqrt(expected * (1 - share)) + 2));
}

class Selection {
 public:
  explicit Selection(const SelectionRule& rule)
      : rule_(rule), limit_(rule.max_distance), trim_at_(rule.k) {}

  // No farther row can be selected. Negative once nothing can.
  int64_t limit() const { return limit_; }

  // How many more candidates to collect before the limit is worth lowering.
  size_t room() const { return trim_at_ - hits_.size(); }

  // Ignores rows beyond `limit`, in the hope that k lie within it.
  void guess_limit(uint32_t limit);
  // False if a guess has left too few rows.
  bool is_settled() const;

  size_t k() const { return rule_.k; }
  size_t size() const { return hits_.size(); }

  // Takes candidates whose rows come after all earlier ones.
  void add(std::span<const Hit> candidates);

  // The selected rows by distance, then by row. Nothing may be added afterwards.
  std::vector<Hit> finish();

  // Continues with a selection over later rows.
  void merge(const Selection& later) { add(later.hits_); }

 private:
  void trim(size_t slack);

  SelectionRule rule_;
  int64_t limit_;
  size_t trim_at_;
  bool guessed_ = false;
  std::vector<Hit> hits_;
};

}  // namespace hashldl
