// An index's rows under a metric and a radius: all that finding pairs and groups needs to know.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/parallel.hpp"

namespace hashldl {

using RowList = std::span<const uint32_t>;

struct Pair {
  uint32_t first, second;
  uint64_t key;  // Its distance, in the space's own terms.
};

// Takes pairs a few at a time, one call after another. It may throw to stop the search.
using PairSink = std::function<void(std::span<const Pair>)>;

class Space {
 public:
  Space(size_t n_rows, Workers& workers) : n_rows(n_rows), workers(workers) {}
  virtual ~Space() = default;

  // Finds each close pair among the rows once, in any order and either way round.
  virtual void join(RowList rows, const PairSink& sink) = 0;
  // The same, for pairs with their first row in `a` and their second in `b`. No row is in both.
  virtual void cross(RowList a, RowList b, const PairSink& sink) = 0;

  // These add, to each row's count, the weights of the other rows that it is close to.
  virtual void count_among(RowList rows, const uint32_t* weights, uint32_t* counts);
  virtual void count_between(RowList a, RowList b, const uint32_t* weights, uint32_t* counts);

  // Sets twins[row] to the first of the rows that is the same and is close to it, or else to `row`.
  virtual void find_twins(RowList rows, uint32_t* twins) = 0;
  virtual uint64_t key(uint32_t a, uint32_t b) const = 0;
  virtual double distance(uint64_t key) const = 0;
  virtual bool is_close(uint64_t key) const = 0;
  // Whether any two rows that are so near a third must be close to each other.
  virtual bool is_half_radius(uint64_t key) const = 0;

  // Is told, from any thread, the share that is done of a join of that many rows.
  std::function<void(double share, size_t n_joined)> report = [](double, size_t) {};

  const size_t n_rows;
  Workers& workers;
};

// Adds each pair's weights to its rows' counts.
PairSink counting_sink(const uint32_t* weights, uint32_t* counts);

// One thread's pairs on their way to a sink.
class PairBuffer {
 public:
  PairBuffer(const PairSink& sink, std::mutex& turn) : sink_(sink), turn_(turn) {}

  void add(const Pair& pair) {
    pairs_.push_back(pair);
    if (pairs_.size() == 2048) flush();
  }
  void flush();

 private:
  const PairSink& sink_;
  std::mutex& turn_;
  std::vector<Pair> pairs_;
};

}  // namespace hashldl
