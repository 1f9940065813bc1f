#include "search/code_tables.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/buffer.hpp"
#include "search/bit_sample.hpp"

namespace hashldl {
namespace {

constexpr size_t kWidestKey = 30;
// A pass asks for the memory of this many rows before it writes to any.
constexpr size_t kRun = 128;

// A counting sort.
void fill(CodeTables::Table& table, const uint64_t* codes, size_t n_rows, Workers& workers) {
  const size_t n_words = table.bits.n_words, n_keys = size_t{1} << table.bits.width;
  std::fill_n(table.starts, n_keys + 2, 0);
  const auto for_each_run = [&](uint32_t* counters, const auto& visit) {
    uint32_t keys[kRun];
    for (size_t first = 0; first < n_rows; first += kRun) {
      if (first % (kRun * kRun) == 0) workers.check_cancelled();
      const size_t count = std::min(kRun, n_rows - first);
      bucket_kernels().keys(&codes[first * n_words], n_words, count, table.bits, keys);
      for (size_t i = 0; i < count; ++i) prefetch_bytes(counters + keys[i], 1);
      for (size_t i = 0; i < count; ++i) keys[i] = counters[keys[i]]++;
      visit(first, std::span(keys, count));
    }
  };
  // Each counter ends as the start of the next bucket, which is where `starts` has that.
  uint32_t* starts = table.starts;
  for_each_run(starts + 2, [](size_t, auto) {});
  std::partial_sum(starts, starts + n_keys + 2, starts);
  for_each_run(starts + 1, [&](size_t first, std::span<const uint32_t> places) {
    for (const uint32_t place : places) {
      prefetch_bytes(&table.rows[place], 1);
      if (n_words == 1) prefetch_bytes(&table.codes[place], 1);
    }
    for (size_t i = 0; i < places.size(); ++i) {
      table.rows[places[i]] = uint32_t(first + i);
      if (n_words == 1) table.codes[places[i]] = codes[first + i];
    }
  });
}

}  // namespace

// A lookup costs as much as several entries do, so a bucket should hold a few.
TableShape::TableShape(size_t n_rows, size_t n_bits, double information)
    : n_rows(n_rows), n_bits(n_bits) {
  const size_t n_used = std::min(n_bits, BitSample::kMostBits);
  const double wanted = std::log2(double(n_rows + 8)) - 1;
  n_tables = std::max<size_t>(1, std::lround(std::min(information, double(n_used)) / wanted));
  width = std::min({ceil_div(n_used, n_tables), size_t(std::bit_width(n_rows)), kWidestKey});
}

double TableShape::build_cost() const {
  return BitSample::nanoseconds(n_bits) + double(n_rows * (10 * n_tables + 3 * words_for(n_bits)));
}

size_t TableShape::bytes() const {
  const size_t per_table = n_rows * (n_bits <= 64 ? 12 : 4) + (size_t{4} << width);
  return n_tables * per_table + n_rows * words_for(n_bits) * sizeof(uint64_t);
}

uint32_t TableShape::steps_within(double budget) const {
  const double key_bits = std::min(double(width), double(n_bits) / double(n_tables));
  const double per_key = kPerLookup + per_entry() * double(n_rows) * std::exp2(-key_bits);
  double n_keys = 1;
  for (size_t flips = 0; flips < width; ++flips) {
    const double n_steps = budget / (n_keys * per_key);
    if (n_steps < double(n_tables)) return uint32_t(flips * n_tables + size_t(n_steps));
    budget -= double(n_tables) * n_keys * per_key;
    n_keys *= double(width - flips) / double(flips + 1);
  }
  return uint32_t(width * n_tables);
}

std::shared_ptr<uint64_t[]> read_all(const BlockStore& store, Workers& workers) {
  const size_t block_words = kBlockRows * words_for(store.n_bits());
  const auto codes = allocate<uint64_t>(store.n_blocks() * block_words);
  const size_t n_threads = workers.threads_for(double(store.n_blocks() * block_words));
  constexpr size_t kBlocksPerTask = 64;
  workers.run(ceil_div(store.n_blocks(), kBlocksPerTask), n_threads, [&](size_t task, size_t) {
    const size_t end = std::min(store.n_blocks(), (task + 1) * kBlocksPerTask);
    for (size_t block = task * kBlocksPerTask; block < end; ++block) {
      store.layout().read(store.run_from(block).blocks, store.n_bits(),
                          &codes[block * block_words]);
    }
  });
  return codes;
}

CodeTables::CodeTables(const BlockStore& store, Workers& workers)
    : shape_(store.n_rows(), store.n_bits(), 0) {
  const size_t n_words = words_for(store.n_bits());
  const auto codes = read_all(store, workers);
  const BitSample sample(codes.get(), n_words, n_rows(), store.n_bits());
  shape_ = {n_rows(), store.n_bits(), sample.information()};
  const size_t per_table = n_rows() + (size_t{1} << shape_.width) + 2;
  numbers_ = allocate<uint32_t>(shape_.n_tables * per_table);
  codes_ = n_words == 1 ? allocate<uint64_t>(shape_.n_tables * n_rows()) : codes;
  masks_.resize(shape_.n_tables * n_words);
  for (const auto& group : sample.deal(shape_.n_tables, shape_.width)) {
    uint64_t* mask = &masks_[tables_.size() * n_words];
    for (const auto& bit : group) mask[bit.index / 64] |= uint64_t{1} << bit.index % 64;
    uint32_t* rows = &numbers_[tables_.size() * per_table];
    uint64_t* own = &codes_[n_words == 1 ? tables_.size() * n_rows() : 0];
    tables_.push_back({{mask, n_words, group.size(), group.size()}, rows + n_rows(), rows, own});
  }
  workers.run(tables_.size(), workers.threads_for(shape_.build_cost()),
              [&](size_t table, size_t) { fill(tables_[table], codes.get(), n_rows(), workers); });
}

}  // namespace hashldl
