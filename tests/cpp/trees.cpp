#include <cmath>

#include "support.hpp"
#include "trees/growing.hpp"
#include "trees/tree_sums.hpp"

namespace hashldl {
namespace {

using Rows = std::vector<uint32_t>;

constexpr size_t kEdges = 11;

// Whole values from 0 to 11, which are their own bins. The labels follow the first and last column.
struct Table {
  Table(size_t n_rows, size_t n_columns, size_t n_labels)
      : n_columns(n_columns), n_labels(n_labels), labels(n_rows * n_labels, 0.2f / n_labels) {
    std::mt19937 random(n_columns + n_labels);
    for (uint32_t i = 0; i < n_rows; ++i) {
      for (size_t j = 0; j < n_columns; ++j) X.push_back(random() % 3 ? random() % 12 : j % 12);
      const size_t label = (X[i * n_columns] > 4) + (X.back() > 7) + (random() % 4 == 0);
      labels[i * n_labels + label % n_labels] += 0.8f;
      weights.push_back(0.5f * (1 + random() % 4));
      (i % 5 ? training : held_out).push_back(i);
    }
  }

  Bins bins() const {
    std::vector<double> edges;
    for (size_t i = 0; i < n_columns * kEdges; ++i) edges.push_back(i % kEdges + 0.5);
    Workers workers(1);
    return Bins(X.data(), weights.size(), n_columns, edges.data(), kEdges, workers);
  }

  // The `rows` that end in each leaf of one tree, by the leaf's number.
  std::vector<Rows> by_leaf(const GrownTrees& trees, uint32_t root, const Rows& rows) const {
    std::vector<Rows> found(trees.values.size() / n_labels);
    for (const uint32_t row : rows) {
      uint32_t at = root;
      for (auto node = trees.nodes[at]; node.left; node = trees.nodes[at]) {
        at = X[row * n_columns + node.column] <= node.cut ? node.left : node.left + 1;
      }
      const auto is_leaf = [](const auto& node) { return !node.left; };
      found[std::count_if(trees.nodes.begin(), trees.nodes.begin() + at, is_leaf)].push_back(row);
    }
    return found;
  }

  double weight_of(const Rows& rows) const {
    double sum = 0;
    for (const uint32_t row : rows) sum += weights[row];
    return sum;
  }

  size_t n_columns, n_labels;
  std::vector<double> X;
  std::vector<float> labels, weights;
  Rows training, held_out;
};

TEST_CASE("a bin counts the edges below a value, and a partition keeps the order") {
  const std::vector<double> X{-1, 5, 0, 5, 0.5, 7, 2, -9, 9, 5};
  const std::vector<double> edges{0, 1, 2, 5, INFINITY, INFINITY};
  Workers workers(1);
  const Bins bins(X.data(), 5, 2, edges.data(), 3, workers);
  const std::vector<int> expected{0, 0, 0, 0, 1, 1, 2, 0, 3, 0};
  for (size_t i = 0; i < X.size(); ++i) CHECK(bins.at(i / 2, i % 2) == expected[i]);
  CHECK(bins.n_bins(0) == 4);
  CHECK(bins.n_bins(1) == 2);
  Rows rows{4, 1, 3, 2, 0}, spare(5);
  CHECK(bins.partition(rows, 0, 1, spare.data()) == 3);
  CHECK(rows == Rows{1, 2, 0, 4, 3});
}

void check_forest(const Table& table) {
  const Bins bins = table.bins();
  const size_t c = table.n_labels;
  Workers workers(1);
  const GrownTrees trees = grow_forest({bins, table.labels.data(), table.weights.data(), c},
                                       table.training, {2, 20, 8, 1}, workers);
  REQUIRE(trees.roots.size() == 2);
  size_t n_reached = 0;
  for (const uint32_t root : trees.roots) {
    const auto leaves = table.by_leaf(trees, root, table.training);
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (leaves[leaf].empty()) continue;
      ++n_reached;
      const double weight = table.weight_of(leaves[leaf]);
      CHECK(weight >= 8);
      for (size_t k = 0; k < c; ++k) {
        double sum = 0;
        for (uint32_t row : leaves[leaf]) sum += table.weights[row] * table.labels[row * c + k];
        CHECK(trees.values[leaf * c + k] == doctest::Approx(sum / weight).epsilon(1e-4));
      }
    }
  }
  CHECK(n_reached == trees.values.size() / c);
  CHECK(n_reached >= 8);
}

TEST_CASE("a forest's leaves hold the weighted means of enough rows") {
  on_every_level([] {
    for (size_t n_columns : {1, 5, 19}) check_forest(Table(200, n_columns, n_columns / 2 + 2));
  });
}

// Newton boosting in plain loops, on the logits.
struct PlainBooster {
  static constexpr double kRate = 0.3, kRidge = 2, kLeast = 6;

  double probability(uint32_t row, size_t k) const {
    double sum = 0;
    for (size_t j = 0; j < table.n_labels; ++j) sum += std::exp(logits[row * table.n_labels + j]);
    return std::exp(logits[row * table.n_labels + k]) / sum;
  }

  // The gradient, and the curvature with its ridge.
  std::pair<double, double> slopes(const Rows& rows, size_t k) const {
    double gradient = 0, curvature = kRidge;
    for (const uint32_t row : rows) {
      const double p = probability(row, k);
      gradient += table.weights[row] * (table.labels[row * table.n_labels + k] - p);
      curvature += table.weights[row] * p * (1 - p);
    }
    return {gradient, curvature};
  }

  double score(size_t column, size_t cut) const {
    Rows sides[2];
    for (uint32_t row : table.training) {
      sides[table.X[row * table.n_columns + column] > cut].push_back(row);
    }
    double sum = 0;
    for (const Rows& side : sides) {
      if (table.weight_of(side) < kLeast) return 0;
      for (size_t k = 0; k < table.n_labels; ++k) {
        const auto [gradient, curvature] = slopes(side, k);
        sum += gradient * gradient / curvature;
      }
    }
    return sum;
  }

  const Table& table;
  std::vector<double> logits = std::vector<double>(table.labels.size());
};

GrownTrees boosted(const Table& table, size_t n_rounds) {
  const Bins bins = table.bins();
  const std::vector<float> prior(table.n_labels, 1.0f / table.n_labels);
  const BoostSettings settings{
      n_rounds, 3, 4, PlainBooster::kRate, PlainBooster::kRidge, PlainBooster::kLeast, 1, 0};
  Workers workers(1);
  return boost({bins, table.labels.data(), table.weights.data(), table.n_labels}, prior.data(),
               table.training, table.held_out, settings, workers);
}

void check_boosting(const Table& table) {
  const GrownTrees trees = boosted(table, 2);
  REQUIRE(trees.roots.size() == 2);
  const size_t c = table.n_labels;
  PlainBooster plain{table};
  for (const uint32_t root : trees.roots) {
    double best = 0;
    for (size_t i = 0; i < table.n_columns * kEdges; ++i) {
      best = std::max(best, plain.score(i / kEdges, i % kEdges));
    }
    const auto fork = trees.nodes[root];
    CHECK(plain.score(fork.column, fork.cut) == doctest::Approx(best).epsilon(1e-4));
    const auto leaves = table.by_leaf(trees, root, table.training);
    std::vector<double> moved = plain.logits;
    for (size_t i = 0; i < trees.values.size(); ++i) {
      if (leaves[i / c].empty()) continue;
      const auto [gradient, curvature] = plain.slopes(leaves[i / c], i % c);
      const double step = PlainBooster::kRate * (c - 1) / c * std::min(gradient / curvature, 4.0);
      CHECK(trees.values[i] == doctest::Approx(step).epsilon(1e-4));
      for (const uint32_t row : leaves[i / c]) moved[row * c + i % c] += step;
    }
    plain.logits = moved;
  }
}

TEST_CASE("boosting takes the best cut, and Newton's step in each leaf") {
  on_every_level([] {
    for (size_t n_labels : {2, 4}) check_boosting(Table(120, 3, n_labels));
  });
}

TEST_CASE("boosting keeps no tree that the rows held out reject") {
  Table table(120, 3, 2);
  for (const uint32_t row : table.held_out) table.labels[2 * row] = table.labels[2 * row + 1] = 0.5;
  const GrownTrees trees = boosted(table, 50);
  CHECK(trees.roots.empty());
  CHECK(trees.nodes.empty());
  CHECK(trees.values.empty());
}

// Random trees in the layout that TreeSums takes. Whole values make sums exact, and rows often
// meet a threshold.
struct RandomTrees {
  static constexpr size_t kColumns = 3, kValues = 700;

  RandomTrees(size_t n_trees, size_t n_leaves, size_t width) : width(width) {
    std::mt19937 random(n_leaves);
    for (size_t tree = 0; tree < n_trees; ++tree) {
      roots.push_back(lefts.size());
      Rows open{roots.back()};
      lefts.push_back(0);
      while (open.size() < n_leaves) {
        uint32_t& node = open[random() % open.size()];
        node = lefts[node] = lefts.size();
        open.push_back(lefts.size() + 1);
        lefts.resize(lefts.size() + 2);
      }
    }
    for (const uint32_t left : lefts) {
      columns.push_back(random() % kColumns);
      thresholds.push_back(random() % kValues);
      first_values.push_back(values.size());
      for (size_t k = 0; !left && k < width; ++k) values.push_back(random() % 1000);
    }
  }

  TreeSums sums() const {
    return {roots, columns.data(), thresholds.data(), lefts, values.data(), values.size() / width,
            width};
  }

  void check(size_t n_rows, size_t n_threads) const {
    std::mt19937 random(n_rows);
    std::vector<double> X(n_rows * kColumns), expected(n_rows * width);
    for (double& value : X) value = random() % 50 ? double(random() % (kValues + 2)) - 1 : NAN;
    for (size_t i = 0; i < n_rows; ++i) {
      for (uint32_t at : roots) {
        while (lefts[at]) at = lefts[at] + (X[i * kColumns + columns[at]] > thresholds[at]);
        for (size_t k = 0; k < width; ++k) expected[i * width + k] += values[first_values[at] + k];
      }
    }
    const TreeSums trees = sums();
    on_every_level([&] {
      Workers workers(n_threads);
      std::vector<double> found(expected.size(), -1);
      trees.sum(X.data(), n_rows, kColumns, workers, found.data());
      CHECK(found == expected);
    });
  }

  size_t width;
  Rows roots, columns, lefts, first_values;
  std::vector<double> thresholds;
  std::vector<float> values;
};

TEST_CASE("sums of leaves match plain walks") {
  for (size_t n_leaves : {1, 2, 130, 256, 257, 1300}) {
    const RandomTrees trees(9, n_leaves, n_leaves % 6 + 1);
    for (size_t n_rows : {0, 7, 8, 259}) trees.check(n_rows, 1);
  }
  RandomTrees(0, 1, 2).check(20, 1);
}

TEST_CASE("concurrent: sums of leaves on several threads") {
  RandomTrees(200, 4, 2).check(3000, 3);
}

TEST_CASE("trees in which a walk could go astray are refused") {
  const auto check_refused = [](const auto& spoil) {
    RandomTrees trees(2, 3, 1);
    spoil(trees);
    CHECK_THROWS_AS(trees.sums(), std::invalid_argument);
  };
  check_refused([](RandomTrees& trees) { trees.roots[1] = trees.lefts.size(); });
  check_refused([](RandomTrees& trees) { trees.lefts[trees.roots[1]] = 1; });
  check_refused([](RandomTrees& trees) { trees.lefts[0] = trees.lefts.size() - 1; });
  check_refused([](RandomTrees& trees) { trees.thresholds[0] = NAN; });
  check_refused([](RandomTrees& trees) { trees.values.pop_back(); });
}

}  // namespace
}  // namespace hashldl
