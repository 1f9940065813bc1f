#include "search/bit_sample.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "kernels/codes/buckets.hpp"

namespace hashldl {

BitSample::BitSample(const uint64_t* codes, size_t stride, size_t count, size_t n_bits)
    : columns_(n_bits) {
  std::mt19937_64 random;
  for (size_t row = 0; row < kRows; ++row) {
    const uint64_t* code = codes + random() % count * stride;
    for (size_t j = 0; j < n_bits; ++j) {
      columns_[j].values[row / 64] |= (code[j / 64] >> j % 64 & 1) << row % 64;
    }
  }
  for (size_t j = 0; j < n_bits; ++j) {
    Column& column = columns_[j];
    const double ones = bucket_kernels().count_ones(column.values.data(), kRows / 64);
    column.share = (ones + 0.5) / (kRows + 1);  // A bit that the sample never sets may yet be set.
    column.bit = {j, -std::log2(1 - 2 * column.share * (1 - column.share))};
  }
  if (n_bits <= kMostBits) return;
  std::ranges::stable_sort(columns_, {}, [](const Column& c) { return -c.bit.information; });
  columns_.resize(kMostBits);
}

double BitSample::nanoseconds(size_t n_bits) {
  const size_t n_used = std::min(n_bits, kMostBits);
  return double(kRows * n_bits + 8 * n_used * n_used);
}

double BitSample::information() const {
  double total = 0;
  for (const Column& column : columns_) total += column.bit.information;
  return total;
}

double BitSample::squared_correlation(const Column& a, const Column& b) {
  const double differing =
      bucket_kernels().count_differing(a.values.data(), b.values.data(), kRows / 64);
  const double covariance = (a.share + b.share - differing / kRows) / 2 - a.share * b.share;
  const double variances = a.share * (1 - a.share) * b.share * (1 - b.share);
  return std::min(covariance * covariance / variances, 0.99);
}

std::vector<std::vector<BitSample::Bit>> BitSample::deal(size_t n_groups, size_t width) const {
  constexpr double kTaken = -1;
  std::vector<double> alone;
  for (const Column& column : columns_) alone.push_back(column.bit.information);
  std::vector<std::vector<double>> gains(n_groups, alone);
  std::vector<std::vector<Bit>> groups(n_groups);
  for (size_t turn = 0; turn < std::min(columns_.size(), n_groups * width); ++turn) {
    std::vector<double>& own = gains[turn % n_groups];
    const size_t best = std::ranges::max_element(own) - own.begin();
    groups[turn % n_groups].push_back({columns_[best].bit.index, own[best]});
    for (auto& any : gains) any[best] = kTaken;
    for (size_t j = 0; j < own.size(); ++j) {
      if (own[j] != kTaken) own[j] *= 1 - squared_correlation(columns_[best], columns_[j]);
    }
  }
  return groups;
}

}  // namespace hashldl
