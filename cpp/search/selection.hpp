// The one top-k. It keeps a query's nearest rows, by distance and then by row, in whatever order
// they arrive.
#pragma once

#include <atomic>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "kernels/hits.hpp"

namespace hashldl {

template <class Key>
bool operator<(const Ranked<Key>& a, const Ranked<Key>& b) {
  return a.distance < b.distance || (a.distance == b.distance && a.row < b.row);
}

template <class Key>
void sort_hits(std::span<Ranked<Key>> hits);

// Counts the results of all queries, and throws std::length_error once they pass `most`.
struct Tally {
  size_t most;
  bool keeps_rows = true;
  std::atomic<size_t> count{0};

  void add(size_t n_results);
};

template <class Key>
struct SelectionRule {
  static constexpr Key kAnyDistance = std::numeric_limits<Key>::max();

  size_t k;
  Key max_distance = kAnyDistance;
  // With weights, a row counts that many times (at least once) and all that tie with the k-th
  // stay, as may some beyond.
  const uint32_t* weights = nullptr;
  bool sorted = true;
  Tally* tally = nullptr;
};

template <class Key>
class Selection {
 public:
  using Hits = std::vector<Ranked<Key>>;

  explicit Selection(const SelectionRule<Key>& rule)
      : rule_(rule), limit_{rule.max_distance, UINT32_MAX}, trim_at_(rule.k) {}

  // The greatest distance at which a row from `first_row` on can be selected, if there is one.
  std::optional<Key> limit(uint32_t first_row = 0) const {
    if (first_row <= limit_.row) return limit_.distance;
    return limit_.distance ? std::optional<Key>(limit_.distance - 1) : std::nullopt;
  }

  // How many more candidates to collect before the limit is worth lowering.
  size_t room() const { return trim_at_ - hits_.size(); }
  size_t k() const { return rule_.k; }

  // Ignores rows beyond `limit`, in the hope that k lie within it.
  void guess_limit(Key limit);
  // False if a guess has left too few rows.
  bool is_settled() const;

  // Takes candidates that are within the limit.
  void add(std::span<const Ranked<Key>> candidates);
  // Takes any one row, in place of add(). Returns whether the limit may have fallen.
  bool offer(Ranked<Key> hit) { return !(limit_ < hit) && insert(hit); }
  void merge(const Selection& other);

  // The best k so far and perhaps some more, or just those, in no order.
  std::span<const Ranked<Key>> held() const { return hits_; }
  std::span<const Ranked<Key>> best() {
    if (hits_.size() > rule_.k) trim(0);
    return hits_;
  }

  // Nothing may be added afterwards.
  Hits finish();

 private:
  bool insert(Ranked<Key> hit);
  void trim(size_t slack);

  SelectionRule<Key> rule_;
  Ranked<Key> limit_;
  size_t trim_at_, n_counted_ = 0;
  bool guessed_ = false;
  Hits hits_;
};

}  // namespace hashldl
