// Multi-index hashing. Each table sorts the rows into buckets by its own share of the bits. A code
// within r bits of a query must be within r / n_tables of it in some table.
#pragma once

#include "index/block_store.hpp"
#include "kernels/codes/buckets.hpp"

namespace hashldl {

// The number and size of the tables, and what they cost in nanoseconds if codes spread evenly.
struct TableShape {
  // `information` is that of a code, in bits.
  TableShape(size_t n_rows, size_t n_bits, double information);

  double per_entry() const { return n_bits <= 64 ? 0.6 : 2.5 + double(n_bits) / 128; }
  double build_cost() const;
  size_t bytes() const;
  // How many steps of a search fit in a budget. Step s completes the codes s bits away.
  uint32_t steps_within(double budget) const;

  static constexpr double kPerLookup = 10;
  size_t n_rows, n_bits, n_tables, width;
};

class CodeTables {
 public:
  struct Table {
    KeyBits bits;
    uint32_t *starts, *rows;
    uint64_t* codes;  // As in a Bucket.
  };

  CodeTables(const BlockStore& store, Workers& workers);
  CodeTables(const CodeTables&) = delete;

  size_t n_rows() const { return shape_.n_rows; }
  const TableShape& shape() const { return shape_; }
  std::span<const Table> tables() const { return tables_; }
  const uint64_t* masks() const { return masks_.data(); }

 private:
  TableShape shape_;
  std::vector<uint64_t> masks_;
  std::vector<Table> tables_;
  // All tables share two allocations, which are then large enough for huge pages.
  std::shared_ptr<uint32_t[]> numbers_;
  std::shared_ptr<uint64_t[]> codes_;
};

// All the rows of a store, as packed codes.
std::shared_ptr<uint64_t[]> read_all(const BlockStore& store, Workers& workers);

}  // namespace hashldl
