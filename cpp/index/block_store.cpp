#include "index/block_store.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "core/buffer.hpp"
#include "index/byte_planes.hpp"
#include "kernels/codes/planes.hpp"

namespace hashldl {
namespace {

// New segments hold at least this fraction of the store, which bounds both their number and the
// unused room.
constexpr size_t kGrowthDivisor = 16;
constexpr size_t kBlocksPerTask = 128;

bool is_whole_block(std::span<const uint32_t> rows) {
  if (rows.size() < kBlockRows || rows[0] % kBlockRows) return false;
  uint32_t differing = 0;
  for (uint32_t i = 0; i < kBlockRows; ++i) differing |= rows[i] ^ (rows[0] + i);
  return !differing;
}

}  // namespace

BlockStore::BlockStore(size_t n_bits, Arrangement arrangement)
    : n_bits_(n_bits),
      arrangement_(arrangement),
      segments_(std::make_shared<std::vector<Segment>>()) {
  if (n_bits < 1 || n_bits > kMaxBits) throw std::invalid_argument("n_bits is out of range");
  if (arrangement == Arrangement::kBytes && n_bits % 8) {
    throw std::invalid_argument("n_bits is not a whole number of bytes");
  }
}

const Layout& BlockStore::layout() const {
  return arrangement_ == Arrangement::kBits ? bit_planes() : kBytePlanes;
}

BlockStore::BlockStore(size_t n_bits, Arrangement arrangement, size_t n_rows,
                       const std::vector<Extent>& extents)
    : BlockStore(n_bits, arrangement) {
  shortcuts_->n_rows = n_rows_ = n_rows;
  size_t first = 0;
  for (const auto& [blocks, n_blocks] : extents) {
    const size_t full = std::min(n_blocks, n_full() - std::min(first, n_full()));
    if (full) add_segment(blocks, first, full, full);
    if (full < n_blocks) partial_ = {blocks, blocks.get() + full * block_words()};
    first += n_blocks;
  }
  if (first != n_blocks()) throw std::invalid_argument("the blocks do not match the row count");
}

BlockStore::Run BlockStore::run_from(size_t first) const {
  if (first >= n_full()) return {partial_.get(), 1};
  const auto next = std::partition_point(segments_->begin(), segments_->end(),
                                         [&](const Segment& s) { return s.first_block <= first; });
  const size_t end = next == segments_->end() ? n_full() : next->first_block;
  return {next[-1].blocks.get() + (first - next[-1].first_block) * block_words(), end - first};
}

std::vector<BlockStore::Extent> BlockStore::extents() const {
  std::vector<Extent> extents;
  for (const Segment& segment : *segments_) {
    extents.push_back({segment.blocks, run_from(segment.first_block).n_blocks});
  }
  if (partial_) extents.push_back({partial_, 1});
  return extents;
}

void BlockStore::add_segment(std::shared_ptr<const uint64_t[]> blocks, size_t first_block,
                             size_t capacity, size_t claimed) {
  auto segments = std::make_shared<std::vector<Segment>>(*segments_);
  segments->push_back(
      {std::move(blocks), first_block, capacity, std::make_shared<std::atomic<size_t>>(claimed)});
  segments_ = std::move(segments);
}

void BlockStore::reserve_full_blocks(size_t n_blocks) {
  size_t held = n_full();
  if (held < n_blocks && !segments_->empty()) {
    const Segment& last = segments_->back();
    size_t used = held - last.first_block;
    const size_t wanted = std::min(last.capacity, n_blocks - last.first_block);
    if (last.claimed->compare_exchange_strong(used, wanted)) held = last.first_block + wanted;
  }
  if (held == n_blocks) return;
  const size_t capacity = std::max(n_blocks - held, held / kGrowthDivisor);
  add_segment(allocate<uint64_t>(capacity * block_words()), held, capacity, n_blocks - held);
}

// Gives every block from the first new row on memory of its own, with the old rows copied in.
void BlockStore::grow_to(size_t n_rows) {
  const size_t first_new = n_full();
  const auto old_partial = std::move(partial_);
  reserve_full_blocks(n_rows / kBlockRows);
  if (!shortcuts_->n_rows.compare_exchange_strong(n_rows_, n_rows)) {
    shortcuts_ = std::make_shared<Shortcuts>();
    shortcuts_->n_rows = n_rows;
  }
  n_rows_ = n_rows;
  if (n_rows % kBlockRows) partial_ = allocate<uint64_t>(block_words());
  if (old_partial) std::copy_n(old_partial.get(), block_words(), writable(first_new));
}

BlockStore BlockStore::appended(const uint64_t* codes, size_t n_codes, Workers& workers) const {
  BlockStore grown = *this;
  if (n_codes == 0) return grown;
  grown.grow_to(n_rows_ + n_codes);
  const size_t n_words = words_for(n_bits_);
  const auto write_blocks = [&](size_t task, size_t) {
    const size_t first = n_full() + task * kBlocksPerTask;
    for (size_t block = first; block < std::min(first + kBlocksPerTask, grown.n_blocks());
         ++block) {
      const size_t begin = std::max(n_rows_, block * kBlockRows);
      const size_t end = std::min(grown.n_rows_, (block + 1) * kBlockRows);
      layout().write(codes + (begin - n_rows_) * n_words, end - begin, n_bits_, begin % kBlockRows,
                     grown.writable(block));
    }
  };
  workers.run(ceil_div(grown.n_blocks() - n_full(), kBlocksPerTask),
              workers.threads_for(double(n_codes * n_words)), write_blocks);
  return grown;
}

BlockStore BlockStore::filtered(const uint64_t* mask, Workers& workers) const {
  const auto count_in = [&](size_t block) {
    size_t count = 0;
    for (size_t w = 0; w < kPlaneWords; ++w) count += std::popcount(mask[block * kPlaneWords + w]);
    return count;
  };
  size_t n_kept = 0;
  for (size_t block = 0; block < n_blocks(); ++block) n_kept += count_in(block);
  const size_t n_packed = ceil_div(n_kept, kBlockRows);
  const auto packed = allocate<uint64_t>(n_packed * block_words());
  // Rows past the end are zeroed so that no stale memory reaches a file.
  if (n_packed) std::fill_n(&packed[(n_packed - 1) * block_words()], block_words(), 0);
  for (size_t block = 0, n_filled = 0; block < n_blocks(); n_filled += count_in(block++)) {
    workers.check_cancelled();
    layout().gather(run_from(block).blocks, n_planes(), mask + block * kPlaneWords, n_filled,
                    packed.get());
  }
  return BlockStore(n_bits_, arrangement_, n_kept, {{packed, n_packed}});
}

void BlockStore::read(std::span<const uint32_t> rows, Workers& workers, uint64_t* codes) const {
  const size_t n_words = words_for(n_bits_);
  std::vector<uint64_t> transposed;
  for (size_t i = 0, end = 0; i < rows.size();) {
    workers.check_cancelled();
    const size_t block = rows[i] / kBlockRows;
    const uint64_t* planes = run_from(block).blocks;
    if (block < n_full() && is_whole_block(rows.subspan(i))) {
      layout().read(planes, n_bits_, codes + i * n_words);
      end = i += kBlockRows;
      continue;
    }
    for (; end < rows.size() && rows[end] / kBlockRows == block; ++end) {
      if (rows[end] >= n_rows_) throw std::out_of_range("a row is past the end of the index");
    }
    if (end - i < kRowsWorthTransposing) {
      for (; i < end; ++i)
        layout().read_row(planes, n_bits_, rows[i] % kBlockRows, codes + i * n_words);
      continue;
    }
    transposed.resize(kBlockRows * n_words);
    layout().read(planes, n_bits_, transposed.data());
    for (; i < end; ++i) {
      std::copy_n(&transposed[rows[i] % kBlockRows * n_words], n_words, codes + i * n_words);
    }
  }
}

}  // namespace hashldl
