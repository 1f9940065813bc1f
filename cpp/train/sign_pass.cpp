#include "train/sign_pass.hpp"

#include <algorithm>
#include <limits>
#include <span>
#include <vector>

#include "core/row_window.hpp"

namespace hashldl {
namespace {

// Sums run in float32 over one task's rows, and in float64 across tasks. Tasks do not depend on
// the number of threads, so neither does the rounding.
constexpr size_t kTaskRows = 2048;
// Encoding makes no sums, so smaller tasks can share a modest batch among threads.
constexpr size_t kEncodingTaskRows = 256;

static_assert(kTileRows <= RowWindow::kRows);

struct PanelScores {
  alignas(kCacheLine) float scores[kPaddedTileRows][kPanelBits];
  uint32_t signs[kTileRows];
};

// A task's current tile of expanded rows.
class RowTile {
 public:
  RowTile(const Rows& rows, const Expansion& expansion, size_t task, Workers& workers,
          size_t task_rows = kTaskRows)
      : width(expanded_width(expansion)),
        stride(tile_stride(width)),
        first(task * task_rows),
        rows_(rows),
        window_(rows, expansion.n_features),
        expansion_(expansion),
        workers_(workers),
        end_(std::min(first + task_rows, rows.n_rows)),
        values_(zeroed<float>(kPanelBits + (end_ - first == 1 ? 1 : kPaddedTileRows) * stride)) {}

  bool advance() {
    first += count;
    count = std::min(kTileRows, end_ - first);
    workers_.check_cancelled();
    if (count == 0) return false;
    Rows rows = window_.at(first, count);
    rows.labels = rows_.labels + first * expansion_.n_labels;
    projection_kernels().expand(rows, expansion_, stride, values_.get());
    for (size_t i = 0; expansion_.row_weights && i < count; ++i) {
      const float weight = float(expansion_.row_weights[first + i]);
      for (float& value : std::span(&values_[i * stride], width)) value *= weight;
    }
    return true;
  }

  const float* values() const { return values_.get(); }

  // Fills `words` with one word of each row's code. Tells whether every score was finite.
  bool sign_word(const Weights& weights, size_t word, uint64_t (&words)[kTileRows]) const {
    std::fill_n(words, kTileRows, 0);
    bool finite = true;
    const size_t end = std::min(64 * word + 64, weights.n_bits());
    for (size_t bit = 64 * word; bit < end; bit += kPanelBits) {
      PanelScores panel;
      finite &= score_panel(weights, bit, panel);
      for (size_t i = 0; i < count; ++i) words[i] |= uint64_t{panel.signs[i]} << bit % 64;
    }
    return finite;
  }

  bool score_panel(const Weights& weights, size_t bit, PanelScores& panel) const {
    projection_kernels().multiply(values(), count, width, weights.panel(bit / kPanelBits),
                                  *panel.scores, next_rows(bit, weights.n_bits()));
    return projection_kernels().sign(*panel.scores, count, panel.signs);
  }

  void add_gram(float* gram) const {
    projection_kernels().add_gram(values(), count, width, gram, next_rows(0, 1));
  }

  const size_t width, stride;
  size_t first, count = 0;

 private:
  // The share of the next tile's features to fetch during the panel that starts at `bit`.
  Ahead next_rows(size_t bit, size_t n_bits) const {
    if (rows_.column_step || first + count == rows_.n_rows)
      return {reinterpret_cast<const char*>(values()), 0};
    const size_t row_bytes = window_.row_bytes(), next = first + count;
    const size_t share =
        std::min(kTileRows, rows_.n_rows - next) * row_bytes / ceil_div(n_bits, kPanelBits);
    return {static_cast<const char*>(rows_.features) + next * row_bytes + bit / kPanelBits * share,
            share};
  }

  const Rows& rows_;
  RowWindow window_;
  const Expansion& expansion_;
  Workers& workers_;
  size_t end_;
  std::shared_ptr<float[]> values_;
};

void run_tasks(const Rows& rows, size_t width, size_t n_bits, Workers& workers,
               const std::function<void(size_t task)>& task, size_t task_rows = kTaskRows) {
  const double nanoseconds = double(rows.n_rows * width) * (0.2 + 0.01 * double(n_bits));
  workers.run(ceil_div(rows.n_rows, task_rows), workers.threads_for(nanoseconds),
              [&](size_t index, size_t) { task(index); });
}

// Tells whether visit(tile) was true of every tile.
template <class Visit>
bool all_tiles(const Rows& rows, const Expansion& expansion, size_t n_bits, Workers& workers,
               const Visit& visit) {
  std::atomic<bool> all{true};
  const auto visit_task = [&](size_t task) {
    for (RowTile tile(rows, expansion, task, workers, kEncodingTaskRows); tile.advance();) {
      if (!visit(tile)) all = false;
    }
  };
  run_tasks(rows, expanded_width(expansion), n_bits, workers, visit_task, kEncodingTaskRows);
  return all;
}

// change(tile, word, before, after) fills in one word of each row's old and new code.
template <class Change>
size_t accumulate(const Rows& rows, const Expansion& expansion, size_t n_bits, Workers& workers,
                  double* sums, const Change& change) {
  Turns turns(workers);
  size_t n_flips = 0;
  run_tasks(rows, expanded_width(expansion), n_bits, workers, [&](size_t task) {
    RowTile tile(rows, expansion, task, workers);
    const auto task_sums = zeroed<float>(64 * words_for(n_bits) * tile.stride);
    size_t task_flips = 0;
    while (tile.advance()) {
      for (size_t word = 0; word < words_for(n_bits); ++word) {
        uint64_t before[kTileRows] = {}, after[kTileRows] = {};
        change(tile, word, before, after);
        task_flips += projection_kernels().update_sums(tile.values(), tile.stride, before, after,
                                                       &task_sums[64 * word * tile.stride]);
      }
    }
    turns.take(task, [&] {
      n_flips += task_flips;
      for (size_t bit = 0; bit < n_bits; ++bit) {
        const float* from = &task_sums[bit * tile.stride];
        for (size_t j = 0; j < tile.width; ++j) sums[bit * tile.width + j] += from[j];
      }
    });
  });
  return n_flips;
}

}  // namespace

Weights::Weights(const float* row_major, size_t width, size_t n_bits)
    : width_(width),
      n_bits_(n_bits),
      panels_(zeroed<float>(ceil_div(n_bits, kPanelBits) * width * kPanelBits)) {
  for (size_t bit = 0; bit < n_bits; bit += kPanelBits) {
    for (size_t j = 0; j < width; ++j) {
      std::copy_n(row_major + j * n_bits + bit, std::min(kPanelBits, n_bits - bit),
                  &panels_[bit * width + j * kPanelBits]);
    }
  }
}

void summarise_columns(const Rows& rows, size_t n_features, Workers& workers, double* summary) {
  // A fixed number of stripes, added in order, gives the same sums on any number of threads.
  const size_t m = n_features, n_stripes = std::clamp<size_t>(rows.n_rows / kTaskRows, 1, 32);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  std::fill_n(summary, m, 0.0);
  std::fill_n(summary + m, m, kInfinity);
  std::fill_n(summary + 2 * m, m, -kInfinity);
  std::vector<std::vector<double>> stripes(n_stripes, {summary, summary + 3 * m});
  workers.run(n_stripes, workers.threads_for(0.2 * double(rows.n_rows * m)), [&](size_t i, size_t) {
    double* own = stripes[i].data();
    RowWindow(rows, m).for_each(rows.n_rows * i / n_stripes, rows.n_rows * (i + 1) / n_stripes,
                                [&](size_t, const Rows& some) {
                                  projection_kernels().summarise(some, m, own, own + m,
                                                                 own + 2 * m);
                                });
  });
  for (const auto& own : stripes) {
    for (size_t j = 0; j < m; ++j) {
      summary[j] += own[j];
      summary[m + j] = std::min(summary[m + j], own[m + j]);
      summary[2 * m + j] = std::max(summary[2 * m + j], own[2 * m + j]);
    }
  }
}

template <class Scalar>
void expand_rows(const Rows& rows, const Expansion& expansion, Workers& workers, Scalar* expanded) {
  run_tasks(rows, expanded_width(expansion), 0, workers, [&](size_t task) {
    for (RowTile tile(rows, expansion, task, workers); tile.advance();) {
      for (size_t i = 0; i < tile.count; ++i) {
        std::copy_n(tile.values() + i * tile.stride, tile.width,
                    expanded + (tile.first + i) * tile.width);
      }
    }
  });
}

template void expand_rows(const Rows&, const Expansion&, Workers&, float*);
template void expand_rows(const Rows&, const Expansion&, Workers&, double*);

void sum_gram(const Rows& rows, const Expansion& expansion, Workers& workers, double* gram) {
  const size_t width = expanded_width(expansion), stride = gram_stride(width);
  Turns turns(workers);
  run_tasks(rows, width, width / 2, workers, [&](size_t task) {
    const auto task_gram = zeroed<float>((width + kPanelBits) * stride);
    for (RowTile tile(rows, expansion, task, workers); tile.advance();)
      tile.add_gram(task_gram.get());
    turns.take(task, [&] {
      for (size_t i = 0; i < width; ++i) {
        for (size_t j = i; j < width; ++j) gram[i * width + j] += task_gram[i * stride + j];
      }
    });
  });
  for (size_t i = 0; i < width; ++i) {
    for (size_t j = 0; j < i; ++j) gram[i * width + j] = gram[j * width + i];
  }
}

bool encode(const Rows& rows, const Expansion& expansion, const Weights& weights, Workers& workers,
            uint64_t* codes) {
  const size_t n_words = words_for(weights.n_bits());
  return all_tiles(rows, expansion, weights.n_bits(), workers, [&](const RowTile& tile) {
    for (size_t word = 0; word < n_words; ++word) {
      uint64_t words[kTileRows];
      if (!tile.sign_word(weights, word, words)) return false;
      for (size_t i = 0; i < tile.count; ++i) codes[(tile.first + i) * n_words + word] = words[i];
    }
    return true;
  });
}

bool project(const Rows& rows, const Expansion& expansion, const Weights& weights, Workers& workers,
             float* scores) {
  const size_t n_bits = weights.n_bits();
  return all_tiles(rows, expansion, n_bits, workers, [&](const RowTile& tile) {
    for (size_t bit = 0; bit < n_bits; bit += kPanelBits) {
      PanelScores panel;
      if (!tile.score_panel(weights, bit, panel)) return false;
      for (size_t i = 0; i < tile.count; ++i) {
        std::copy_n(panel.scores[i], std::min(kPanelBits, n_bits - bit),
                    scores + (tile.first + i) * n_bits + bit);
      }
    }
    return true;
  });
}

void sum_set_rows(const Rows& rows, const Expansion& expansion, const uint64_t* codes,
                  size_t n_bits, Workers& workers, double* sums) {
  const size_t n_words = words_for(n_bits);
  accumulate(rows, expansion, n_bits, workers, sums,
             [&](const RowTile& tile, size_t word, auto&, auto& after) {
               for (size_t i = 0; i < tile.count; ++i) {
                 after[i] = codes[(tile.first + i) * n_words + word] & low_bits(n_bits - 64 * word);
               }
             });
}

size_t update_signs(const Rows& rows, const Expansion& expansion, const Weights& weights,
                    Workers& workers, uint64_t* codes, double* sums) {
  const size_t n_bits = weights.n_bits(), n_words = words_for(n_bits);
  return accumulate(rows, expansion, n_bits, workers, sums,
                    [&](const RowTile& tile, size_t word, auto& before, auto& after) {
                      tile.sign_word(weights, word, after);
                      for (size_t i = 0; i < tile.count; ++i) {
                        uint64_t& stored = codes[(tile.first + i) * n_words + word];
                        before[i] = stored & low_bits(n_bits - 64 * word);
                        stored = after[i];
                      }
                    });
}

}  // namespace hashldl
