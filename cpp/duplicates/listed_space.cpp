#include "duplicates/listed_space.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace hashldl {
namespace {

class ListedSpace final : public Space {
 public:
  ListedSpace(std::unique_ptr<Space> exact, RowList firsts, RowList seconds, const bool* is_crowded)
      : Space(exact->n_rows, exact->workers),
        exact_(std::move(exact)),
        is_crowded_(is_crowded),
        starts_(n_rows + 2),
        is_chosen_(n_rows) {
    exact_->report = [this](double share, size_t) { report(share, n_joined_); };
    std::vector<Pair> pairs(firsts.size());
    constexpr size_t kStep = 1024;
    const size_t n_threads = workers.threads_for(300 * double(pairs.size()));
    workers.run(pairs.size() / kStep + 1, n_threads, [&](size_t task, size_t) {
      for (size_t i = task * kStep; i < std::min(pairs.size(), (task + 1) * kStep); ++i) {
        pairs[i] = {firsts[i], seconds[i], key(firsts[i], seconds[i])};
      }
    });
    std::erase_if(pairs, [&](const Pair& pair) {
      return (is_crowded[pair.first] && is_crowded[pair.second]) || !is_close(pair.key);
    });
    for (const Pair& pair : pairs) ++starts_[pair.first + 2], ++starts_[pair.second + 2];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    listed_.resize(2 * pairs.size());
    for (const auto& [a, b, key] : pairs) {
      listed_[starts_[a + 1]++] = {a, b, key};
      listed_[starts_[b + 1]++] = {b, a, key};
    }
  }

  void join(RowList rows, const PairSink& sink) override {
    n_joined_ = rows.size();
    list(rows, rows, true, sink);
    exact_->join(crowded(rows), sink);
  }

  void cross(RowList a, RowList b, const PairSink& sink) override {
    list(a, b, false, sink);
    exact_->cross(crowded(a), crowded(b), sink);
  }

  // A search may have missed a pair of one twin that it found for the other.
  void find_twins(RowList rows, uint32_t* twins) override {
    for (const uint32_t row : rows) twins[row] = row;
    const auto is_unlisted = [&](uint32_t row) { return starts_[row] == starts_[row + 1]; };
    std::vector<uint32_t> unlisted;
    std::ranges::copy_if(crowded(rows), std::back_inserter(unlisted), is_unlisted);
    exact_->find_twins(unlisted, twins);
  }

  uint64_t key(uint32_t a, uint32_t b) const override { return exact_->key(a, b); }
  double distance(uint64_t key) const override { return exact_->distance(key); }
  bool is_close(uint64_t key) const override { return exact_->is_close(key); }
  bool is_half_radius(uint64_t key) const override { return exact_->is_half_radius(key); }

 private:
  std::vector<uint32_t> crowded(RowList rows) const {
    std::vector<uint32_t> chosen;
    std::ranges::copy_if(rows, std::back_inserter(chosen),
                         [&](uint32_t r) { return is_crowded_[r]; });
    return chosen;
  }

  void list(RowList a, RowList b, bool is_triangle, const PairSink& sink) {
    std::fill(is_chosen_.begin(), is_chosen_.end(), false);
    for (const uint32_t row : b) is_chosen_[row] = true;
    std::mutex turn;
    PairBuffer found(sink, turn);
    for (const uint32_t row : a) {
      for (size_t i = starts_[row]; i < starts_[row + 1]; ++i) {
        const uint32_t other = listed_[i].second;
        if (is_chosen_[other] && (!is_triangle || row < other)) found.add(listed_[i]);
      }
    }
    found.flush();
  }

  const std::unique_ptr<Space> exact_;
  const bool* is_crowded_;
  std::vector<size_t> starts_;
  std::vector<Pair> listed_;  // Each row's pairs, with that row first.
  std::vector<bool> is_chosen_;
  size_t n_joined_ = 0;
};

}  // namespace

std::unique_ptr<Space> listed_space(std::unique_ptr<Space> exact, RowList firsts, RowList seconds,
                                    const bool* is_crowded) {
  return std::make_unique<ListedSpace>(std::move(exact), firsts, seconds, is_crowded);
}

}  // namespace hashldl
