// The blocks of an index. A store never changes: adding rows makes a new store that shares the old
// one's full blocks, so searches need no lock and a failed add leaves nothing behind.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "core/layout.hpp"
#include "core/parallel.hpp"

namespace hashldl {

// Bit planes for queries that are codes, or byte planes for queries that are weights.
enum class Arrangement { kBits, kBytes };

class CodeTables;
class CountOrder;

// What searches have built from a store's first rows, to spare themselves the scan. Stores share
// it for as long as each extends the last. Searches take turns at it: see search/code_search.hpp.
struct Shortcuts {
  template <class Built>
  struct Slot {
    std::shared_ptr<const Built> built;
    double forgone = 0;  // The nanoseconds that building it anew would have saved so far.
  };
  std::atomic<size_t> n_rows{0};  // Of the longest of those stores.
  Slot<CodeTables> tables;
  Slot<CountOrder> by_count;
};

class BlockStore {
 public:
  // Consecutive blocks, and whatever keeps their memory alive.
  struct Extent {
    std::shared_ptr<const uint64_t[]> blocks;
    size_t n_blocks;
  };

  explicit BlockStore(size_t n_bits, Arrangement arrangement = Arrangement::kBits);

  // Takes over saved blocks without copying or ever writing to them.
  BlockStore(size_t n_bits, Arrangement arrangement, size_t n_rows,
             const std::vector<Extent>& extents);

  size_t n_bits() const { return n_bits_; }
  size_t n_rows() const { return n_rows_; }
  size_t n_blocks() const { return ceil_div(n_rows_, kBlockRows); }
  Arrangement arrangement() const { return arrangement_; }
  const Layout& layout() const;
  size_t n_planes() const { return n_planes_; }
  size_t block_words() const { return n_planes() * kPlaneWords; }
  Shortcuts& shortcuts() const { return *shortcuts_; }

  // Block `first` and those that follow it in memory.
  struct Run {
    const uint64_t* blocks;
    size_t n_blocks;
  };
  Run run_from(size_t first) const;
  std::vector<Extent> extents() const;

  BlockStore appended(const uint64_t* codes, size_t n_codes, Workers& workers) const;

  // The rows that `mask` marks, in order.
  BlockStore filtered(const uint64_t* mask, Workers& workers) const;

  void read(std::span<const uint32_t> rows, Workers& workers, uint64_t* codes) const;

 private:
  // Spare room goes to the first store that claims it, so two can grow from one parent.
  struct Segment {
    std::shared_ptr<const uint64_t[]> blocks;
    size_t first_block;
    size_t capacity;
    std::shared_ptr<std::atomic<size_t>> claimed;
  };

  size_t n_full() const { return n_rows_ / kBlockRows; }
  void reserve_full_blocks(size_t n_blocks);
  void add_segment(std::shared_ptr<const uint64_t[]> blocks, size_t first_block, size_t capacity,
                   size_t claimed);
  uint64_t* writable(size_t block) { return const_cast<uint64_t*>(run_from(block).blocks); }
  void grow_to(size_t n_rows);

  size_t n_bits_;
  Arrangement arrangement_;
  size_t n_planes_ = layout().n_planes(n_bits_);
  size_t n_rows_ = 0;
  std::shared_ptr<const std::vector<Segment>> segments_;
  std::shared_ptr<const uint64_t[]> partial_;  // The last block while it is not full.
  std::shared_ptr<Shortcuts> shortcuts_ = std::make_shared<Shortcuts>();
};

}  // namespace hashldl
