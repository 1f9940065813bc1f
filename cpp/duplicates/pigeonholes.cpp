#include "duplicates/pigeonholes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <numeric>

#include "core/buffer.hpp"
#include "kernels/codes/buckets.hpp"
#include "search/bit_sample.hpp"
#include "search/code_probes.hpp"
#include "search/range_scan.hpp"

namespace hashldl {
namespace {

// Runs of buckets that span no more than this are compared whole, which takes no branch for each.
constexpr size_t kWindow = 8;
constexpr size_t kFewestToDivide = 40, kFewestToShare = 1 << 14, kMostLevels = 6;
constexpr size_t kScannedQueries = 512, kCheckedEvery = 1 << 16;
// Sorting records into buckets costs more beyond the second-level cache.
constexpr double kCachedWords = 1 << 16;

// A record is a code, and then its row with a flag above it for the second list.
struct Records {
  const uint64_t* words;
  size_t count;
};

// The pairs that one case is to find agree or differ on each of these ranges of the ordered bits.
struct Condition {
  size_t begin, end;
  bool agrees;
  const Condition* earlier;
};

struct Case {
  const Condition* conditions;
  uint32_t radius;  // On the bits after the last condition's.
  size_t first_bit() const { return conditions ? conditions->end : 0; }
};

// Memory that one level of division uses again and again.
struct Level {
  std::shared_ptr<uint64_t[]> records;
  std::shared_ptr<uint32_t[]> keys;
  size_t capacity = 0;
  std::vector<uint32_t> starts;
  std::vector<uint64_t> mask;
};

struct Thread {
  PairBuffer found;
  bool shares;  // Whether it may hand work to others.
  std::deque<Level> levels = {};
};

class Pigeonholes {
 public:
  Pigeonholes(Space& space, size_t n_bits, uint32_t radius, bool is_cross, const PairSink& sink)
      : space_(space), n_bits_(n_bits), radius_(radius), is_cross_(is_cross), sink_(sink) {}

  void run(Records all) {
    n_joined_ = all.count;
    const double whole = compare_cost(sides_of(all));
    if (whole > 4 * BitSample::nanoseconds(n_bits_)) order_bits(all);
    const size_t n_threads =
        workers_.threads_for(std::min(whole, 50 * double(all.count * (radius_ + 1))));
    for (size_t i = 0; i < n_threads; ++i) helpers_.push_back({{sink_, turn_}, false});
    Thread caller{{sink_, turn_}, true};
    solve(all, {nullptr, radius_}, caller, 0);
    caller.found.flush();
    for (Thread& helper : helpers_) helper.found.flush();
  }

 private:
  // How many records are of each list. Without a second one, `b` is 0.
  struct Sides {
    double a, b;
  };

  // Bits that move together go far apart, so that each block tells codes apart as well as it can.
  void order_bits(Records all) {
    const BitSample sample(all.words, stride_, all.count, n_bits_);
    prefixes_.assign(n_words_, 0);
    for (const auto& group : sample.deal(std::min<size_t>(radius_ + 1, 32), n_bits_)) {
      for (const auto& bit : group) {
        information_.push_back(information_.back() + bit.information);
        prefixes_.resize(prefixes_.size() + n_words_);
        uint64_t* prefix = &prefixes_[prefixes_.size() - n_words_];
        std::copy_n(prefix - n_words_, n_words_, prefix);
        prefix[bit.index / 64] |= uint64_t{1} << bit.index % 64;
      }
    }
  }

  uint64_t mask_word(size_t begin, size_t end, size_t w) const {
    return prefixes_[begin * n_words_ + w] ^ prefixes_[end * n_words_ + w];
  }

  const uint64_t* record(Records records, size_t i) const { return records.words + i * stride_; }
  Records part(Records records, size_t begin, size_t end) const {
    return {record(records, begin), end - begin};
  }

  // Sorting is stable, so the first list's records stay first.
  Sides sides_of(Records records) const {
    size_t low = is_cross_ ? 0 : records.count, high = records.count;
    while (low < high) {
      const size_t middle = (low + high) / 2;
      if (record(records, middle)[n_words_] >> 32) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return {double(low), double(records.count - low)};
  }

  double n_pairs(Sides sides) const { return sides.a * (is_cross_ ? sides.b : sides.a / 2); }

  double plain_cost(Sides sides) const {
    const double count = sides.a + sides.b;
    return count * (count / 2 + kWindow) * 0.25 * double(n_words_);
  }

  double sliced_cost(Sides sides) const {
    const double n_queries = is_cross_ ? std::min(sides.a, sides.b) : sides.a;
    return 1000 + (sides.a + sides.b) * 3 * double(n_words_) +
           scan_cost(n_queries, n_pairs(sides), n_bits_);
  }

  double compare_cost(Sides sides) const { return std::min(plain_cost(sides), sliced_cost(sides)); }

  // Where the next block should end, or 0 if comparing is cheaper. With t levels of division, the
  // bits make radius + t blocks, and a pair agrees on one of the ways to choose t of those.
  size_t block_end(Sides sides, Case own) const {
    const double count = sides.a + sides.b;
    const double before = information_[own.first_bit()], left = information_.back() - before;
    double least = compare_cost(sides), dividing = 0, n_ways = 1, best_share = 0;
    for (size_t t = 1; t <= (own.radius ? kMostLevels : 1); ++t) {
      const double share = left / double(own.radius + t);
      n_ways *= double(own.radius + t) / double(t);
      const double n_words = count * double(stride_) * std::exp2(-share * double(t - 1));
      dividing += n_ways * count * (n_words > kCachedWords ? 5 : 1.2) * double(stride_ + 1);
      if (dividing > least) break;
      const double n_buckets = std::min(count, std::exp2(share * double(t)));
      const double cost =
          dividing + n_ways * n_buckets * compare_cost({sides.a / n_buckets, sides.b / n_buckets});
      if (cost < least) least = cost, best_share = share;
    }
    if (best_share == 0) return 0;
    auto end = std::lower_bound(information_.begin() + own.first_bit() + 1, information_.end() - 1,
                                before + best_share);
    const bool overshoots = *end - before - best_share > before + best_share - end[-1];
    return std::max<size_t>(own.first_bit() + 1, end - information_.begin() - overshoots);
  }

  void solve(Records records, Case own, Thread& thread, size_t depth) {
    const Sides sides = sides_of(records);
    if (n_pairs(sides) == 0) return;
    if (records.count < kFewestToDivide)
      return compare_plainly(records, records.count, own, thread);
    if (records.count > 1000) workers_.check_cancelled();
    if (depth == thread.levels.size()) thread.levels.emplace_back();
    Level& level = thread.levels[depth];
    const size_t end = block_end(sides, own);
    if (!end || !divide(records, own, end, level)) return compare(records, sides, own, thread);

    const Condition agreeing{own.first_bit(), end, true, own.conditions};
    solve_buckets(level, records.count, {&agreeing, own.radius}, thread, depth + 1);
    if (own.radius == 0) return;
    if (thread.shares && depth == 0) {
      done_ += (1 - done_) * 1.5 / (own.radius + 1.5);
      space_.report(done_, n_joined_);
    }
    const Condition differing{own.first_bit(), end, false, own.conditions};
    solve(records, {&differing, own.radius - 1}, thread, depth);
  }

  // Sorts the records by a block, unless so many stay together that nothing would be gained.
  bool divide(Records records, Case own, size_t end, Level& level) const {
    const size_t count = records.count, n_marked = end - own.first_bit();
    if (level.capacity < count) {
      level.capacity = std::max(count, std::min(2 * level.capacity, kFewestToShare));
      level.records = allocate<uint64_t>(level.capacity * stride_);
      level.keys = allocate<uint32_t>(level.capacity);
    }
    level.mask.resize(n_words_);
    for (size_t w = 0; w < n_words_; ++w) level.mask[w] = mask_word(own.first_bit(), end, w);
    const size_t width = std::min<size_t>(n_marked, std::bit_width(count) - 1);
    uint32_t* keys = level.keys.get();
    kernels_.keys(records.words, stride_, count, {level.mask.data(), n_words_, n_marked, width},
                  keys);
    level.starts.assign((size_t{1} << width) + 2, 0);
    uint32_t* starts = level.starts.data();
    for (size_t i = 0; i < count; ++i) ++starts[keys[i] + 2];
    uint64_t squares = 0;
    for (size_t key = 2; key < level.starts.size(); ++key) {
      squares += uint64_t{starts[key]} * starts[key];
      starts[key] += starts[key - 1];
    }
    if (double(squares) * (own.radius + 1) > 0.9 * double(count) * double(count)) return false;

    uint64_t* sorted = level.records.get();
    const auto scatter = [&](auto stride) {
      constexpr size_t kAhead = 16;
      const bool is_large = double(count * stride) > kCachedWords;
      for (size_t i = 0; i < count; ++i) {
        if (is_large && i + kAhead < count) {
          if (i % kCheckedEvery == 0) workers_.check_cancelled();
          prefetch_bytes(sorted + starts[keys[i + kAhead] + 1] * stride, 1);
        }
        const uint64_t* from = records.words + i * stride;
        uint64_t* to = sorted + starts[keys[i] + 1]++ * stride;
        for (size_t w = 0; w < stride; ++w) to[w] = from[w];
      }
    };
    stride_ == 2 ? scatter(std::integral_constant<size_t, 2>()) : scatter(stride_);
    level.starts.pop_back();
    return true;
  }

  void solve_buckets(const Level& level, size_t count, Case own, Thread& thread, size_t depth) {
    const Records records{level.records.get(), count};
    const std::span<const uint32_t> starts = level.starts;
    if (!thread.shares || count < kFewestToShare) {
      return solve_some(records, starts, SIZE_MAX, own, thread, depth);
    }
    // Threads share out the buckets, and then work together on each of the largest.
    const size_t n_buckets = starts.size() - 1, n_tasks = std::min(n_buckets, 64 * helpers_.size());
    const size_t large = std::max(kFewestToShare, count / (4 * helpers_.size()));
    workers_.run(n_tasks, helpers_.size(), [&](size_t task, size_t worker) {
      const size_t begin = n_buckets * task / n_tasks, end = n_buckets * (task + 1) / n_tasks;
      solve_some(records, starts.subspan(begin, end - begin + 1), large, own, helpers_[worker], 0);
    });
    for (size_t i = 0; i < n_buckets; ++i) {
      if (starts[i + 1] - starts[i] < large) continue;
      solve(part(records, starts[i], starts[i + 1]), own, thread, depth);
    }
  }

  // Leaves out the buckets of `large` records or more.
  void solve_some(Records records, std::span<const uint32_t> starts, size_t large, Case own,
                  Thread& thread, size_t depth) {
    size_t run = starts[0];
    for (size_t i = 0; i + 1 < starts.size(); ++i) {
      const size_t size = starts[i + 1] - starts[i];
      if (size <= kWindow + 1) continue;
      compare_plainly(part(records, run, starts[i]), kWindow, own, thread);
      if (size < large) solve(part(records, starts[i], starts[i + 1]), own, thread, depth);
      run = starts[i + 1];
    }
    compare_plainly(part(records, run, starts.back()), kWindow, own, thread);
  }

  void offer(const uint64_t* a, const uint64_t* b, uint32_t distance, Case own, Thread& thread) {
    if (is_cross_ && a[n_words_] >> 32 == b[n_words_] >> 32) return;
    for (const Condition* condition = own.conditions; condition; condition = condition->earlier) {
      uint64_t differing = 0;
      for (size_t w = 0; w < n_words_; ++w) {
        differing |= (a[w] ^ b[w]) & mask_word(condition->begin, condition->end, w);
      }
      if (condition->agrees != !differing) return;
    }
    const auto [first, second] = std::minmax(a[n_words_], b[n_words_]);
    thread.found.add({uint32_t(first), uint32_t(second), distance});
  }

  void compare(Records records, Sides sides, Case own, Thread& thread) {
    if (plain_cost(sides) < sliced_cost(sides)) {
      compare_plainly(records, records.count, own, thread);
    } else {
      compare_sliced(records, sides, own, thread);
    }
  }

  void compare_plainly(Records records, size_t window, Case own, Thread& thread) {
    if (records.count < 2) return;
    auto take = [&](const uint64_t* a, const uint64_t* b, uint32_t distance) {
      offer(a, b, distance, own, thread);
    };
    const auto call = [](void* context, const uint64_t* a, const uint64_t* b, uint32_t distance) {
      (*static_cast<decltype(take)*>(context))(a, b, distance);
    };
    kernels_.near_records(records.words, n_words_, records.count, window, radius_, {call, &take});
  }

  void compare_sliced(Records records, Sides sides, Case own, Thread& thread) {
    std::vector<uint64_t> codes(records.count * n_words_);
    for (size_t i = 0; i < records.count; ++i) {
      for (size_t w = 0; w < n_words_; ++w) codes[i * n_words_ + w] = record(records, i)[w];
    }
    RowRange queries{0, size_t(sides.a)}, base{is_cross_ ? queries.end : 0, records.count};
    if (queries.size() > base.size()) std::swap(queries, base);
    Workers alone(1);
    const BlockStore store =
        BlockStore(n_bits_).appended(&codes[base.begin * n_words_], base.size(), alone);
    const Probes probes = code_probes(codes.data(), records.count, n_bits_, CodeMetric::kHamming);
    const size_t n_batches = ceil_div(queries.size(), kScannedQueries);
    const auto scan_batch = [&](size_t task, Thread& finder) {
      const size_t first = queries.begin + task * kScannedQueries;
      std::vector<RangeQuery> batch;
      for (size_t query = first; query < std::min(first + kScannedQueries, queries.end); ++query) {
        batch.push_back({query, {is_cross_ ? 0 : query + 1, base.size()}});
      }
      scan_ranges(store, probes, batch, radius_, workers_, [&](size_t i, std::span<Hit> hits) {
        for (const auto [distance, row] : hits) {
          offer(record(records, first + i), record(records, base.begin + row), distance, own,
                finder);
        }
      });
      const double left = 1 - double(task) / double(n_batches);
      if (!own.conditions) space_.report(1 - left * left, n_joined_);
    };
    if (!thread.shares) {
      for (size_t task = 0; task < n_batches; ++task) scan_batch(task, thread);
      return;
    }
    const size_t n_threads = std::min(helpers_.size(), workers_.threads_for(sliced_cost(sides)));
    workers_.run(n_batches, n_threads,
                 [&](size_t task, size_t worker) { scan_batch(task, helpers_[worker]); });
  }

  Space& space_;
  Workers& workers_ = space_.workers;
  const size_t n_bits_, n_words_ = words_for(n_bits_), stride_ = n_words_ + 1;
  const uint32_t radius_;
  const bool is_cross_;
  const PairSink& sink_;
  const BucketKernels& kernels_ = bucket_kernels();
  // For each number of the ordered bits, a mask of them and their information.
  std::vector<uint64_t> prefixes_;
  std::vector<double> information_{0};
  std::mutex turn_;
  std::deque<Thread> helpers_;
  size_t n_joined_ = 0;
  double done_ = 0;
};

}  // namespace

double scan_cost(double n_queries, double n_pairs, size_t n_bits) {
  const double per_block = block_nanoseconds(n_bits, CodeMetric::kHamming);
  return n_queries * (80 + 0.5 * double(n_bits) + per_block) + n_pairs / kBlockRows * per_block;
}

void join_by_pigeonholes(Space& space, const uint64_t* codes, size_t n_bits, uint32_t radius,
                         RowList a, const RowList* b, const PairSink& sink) {
  const size_t n_words = words_for(n_bits), count = a.size() + (b ? b->size() : 0);
  if (count < 2) return;
  const auto records = allocate<uint64_t>(count * (n_words + 1));
  uint64_t* next = records.get();
  const auto append = [&](RowList rows, uint64_t flag) {
    for (const uint32_t row : rows) {
      for (size_t w = 0; w < n_words; ++w) *next++ = codes[row * n_words + w];
      *next++ = flag << 32 | row;
    }
  };
  append(a, 0);
  if (b) append(*b, 1);
  Pigeonholes(space, n_bits, radius, b != nullptr, sink).run({records.get(), count});
}

}  // namespace hashldl
