#include <cmath>
#include <numeric>

#include "core/row_window.hpp"
#include "kernels/codes/packing.hpp"
#include "kernels/train/hidden_layer.hpp"
#include "search/vector_scanner.hpp"
#include "support.hpp"
#include "train/gaussian_sums.hpp"

namespace hashldl {
namespace {

TEST_CASE("concurrent: exact neighbours are a plain search's, in either order of the base") {
  const size_t n_rows = 2500, n_queries = 37, width = 21, k = 20;
  const auto base = normal_values(n_rows * width, 1), queries = normal_values(n_queries * width, 2);
  std::vector<float> columns(base.size());
  for (size_t i = 0; i < base.size(); ++i) columns[i % width * n_rows + i / width] = base[i];
  std::vector<int64_t> expected;
  for (size_t query = 0; query < n_queries; ++query) {
    std::vector<std::pair<double, int64_t>> all(n_rows);
    for (size_t i = 0; i < base.size(); ++i) {
      const double offset = double(base[i]) - queries[query * width + i % width];
      all[i / width] = {all[i / width].first + offset * offset, i / width};
    }
    std::partial_sort(all.begin(), all.begin() + k, all.end());
    for (size_t i = 0; i < k; ++i) expected.push_back(all[i].second);
  }
  on_every_level([&] {
    for (const Rows& rows : {Rows{base.data(), false, nullptr, n_rows},
                             Rows{columns.data(), false, nullptr, n_rows, n_rows}}) {
      const VectorStore stored(rows, width),
          asked({queries.data(), false, nullptr, n_queries}, width);
      const VectorQueries exact(stored, asked, VectorMetric::kEuclidean);
      std::vector<int64_t> found;
      for (const auto& hits : found_by(exact.scanner(nullptr, n_rows), k, 2)) {
        for (const Neighbour& hit : hits) found.push_back(hit.row);
      }
      CHECK(exact.finite);
      CHECK(found == expected);
    }
  });
}

TEST_CASE("codes survive packing and bytes, at lengths that end anywhere") {
  on_every_level([] {
    for (const size_t n_bits : {1, 9, 63, 64, 130}) {
      const size_t n_rows = 11;
      auto codes = random_codes(n_rows, n_bits, n_bits);
      std::vector<uint8_t> bits(n_rows * n_bits);
      for (size_t i = 0; i < bits.size(); ++i)
        bits[i] = bit_of(&codes[i / n_bits * words_for(n_bits)], i % n_bits);
      const std::vector<float> values(bits.begin(), bits.end());
      auto packed = codes;
      CHECK(packing_kernels().pack({values.data(), false, nullptr, n_rows}, n_bits, packed.data()));
      for (size_t i = 0; i < codes.size(); ++i)
        codes[i] &= low_bits(n_bits - i % words_for(n_bits) * 64);
      CHECK(packed == codes);
    }
    const std::vector<uint8_t> bytes(67, 0b11010000);
    std::vector<uint8_t> mirrored(67);
    packing_kernels().mirror(bytes.data(), 67, 1, mirrored.data());
    CHECK(mirrored == std::vector<uint8_t>(67, 0b00001010));
  });
}

TEST_CASE("concurrent: sums of Gaussians match plain loops") {
  const size_t n_rows = 129, width = 5, n_anchors = 141, n_outputs = 35;
  const auto points = normal_values(n_rows * width, 1),
             anchors = normal_values(width * n_anchors, 2);
  const auto coefficients = normal_values(n_anchors * n_outputs, 3);
  const std::vector<float> squares(n_rows, 30);
  on_every_level([&] {
    Workers workers(2);
    std::vector<double> sums(n_rows * n_outputs);
    add_gaussian_sums(points.data(), squares.data(), n_rows, {anchors.data(), width, n_anchors},
                      {0.03f, false}, {coefficients.data(), n_anchors, n_outputs}, workers,
                      sums.data());
    for (size_t i = 0; i < n_rows * n_anchors; ++i) {
      const size_t row = i / n_anchors, anchor = i % n_anchors;
      double distance = 30;
      for (size_t j = 0; j < width; ++j)
        distance += points[row * width + j] * anchors[j * n_anchors + anchor];
      const double value = std::exp(-0.03 * distance);
      for (size_t j = 0; j < n_outputs; ++j)
        sums[row * n_outputs + j] -= value * coefficients[anchor * n_outputs + j];
    }
    CHECK(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0) < 1e-6);
  });
}

TEST_CASE("the network's predictions are a softmax of tanh units, and the least of its loss") {
  const size_t n_rows = 19, n_hidden = 7, n_labels = 3;
  const auto drives = normal_values(n_rows * n_hidden, 1), weights = normal_values(2 * n_hidden, 2);
  const float labels[] = {-1, 0, 1}, prior[] = {0, 1, 0};
  const Network net{n_hidden, n_labels, labels, &weights[0], &weights[n_hidden], prior};
  on_every_level([&] {
    std::vector<float> gains(n_hidden * n_labels), scratch(kNetworkRows * (n_hidden + n_labels));
    std::vector<double> P(n_rows * n_labels), sums(2 * n_hidden);
    hidden_layer_kernels().prepare(net, gains.data());
    hidden_layer_kernels().logits(net, gains.data(), drives.data(), n_rows, scratch.data(),
                                  P.data());
    exponential_kernels().softmax(P.data(), n_rows, n_labels);
    for (size_t row = 0; row < n_rows; ++row) {
      double odds = -1;
      for (size_t h = 0; h < n_hidden; ++h) {
        const double drive = drives[row * n_hidden + h];
        odds += weights[n_hidden + h] * (std::tanh(drive + weights[h]) - std::tanh(drive));
      }
      CHECK(std::abs(std::log(P[row * n_labels + 2] / P[row * n_labels + 1]) - odds) < 1e-5);
    }
    auto slopes = drives;
    hidden_layer_kernels().slopes(net, gains.data(), slopes.data(), P.data(), n_rows,
                                  scratch.data(), sums.data());
    CHECK(std::inner_product(slopes.begin(), slopes.end(), slopes.begin(), 0.0) < 1e-10);
  });
}

}  // namespace
}  // namespace hashldl
