#include "index/cell_encoder.hpp"

#include <cmath>
#include <numeric>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

// More would gain less than measuring a few more rows does.
constexpr Effort kEffort{.n_sweeps = 3, .n_steps = 0};
constexpr size_t kTaskEntries = 2 * kPanelBits;
// A neighbour's offset shares about this much of a row's error, which its bias allows for.
constexpr float kSharedError = 0.25f;
// A query this much farther from a row's reconstruction than the row is, squared, is within reach.
constexpr float kReach = 0.15f;

Columns columns_of(const CellModel& model) {
  Columns columns(model.n_bits, model.n_features);
  for (size_t bit = 0; bit < model.n_bits; ++bit) columns.put(bit, model.component(bit));
  return columns;
}

}  // namespace

CellEncoder::CellEncoder(std::shared_ptr<const CellModel> model)
    : model_(model),
      columns_(columns_of(*model)),
      centre_products_(products_of((*model->centres)[0], model->n_cells)),
      total_square_(float(std::transform_reduce(
          model->component(0), model->component(model->n_bits), model->component(0), 0.0))),
      search_(make_search()) {}

std::shared_ptr<float[]> CellEncoder::products_of(const float* vectors, size_t count) const {
  auto products = allocate<float>((count + kQueryPadding) * columns_.n_padded());
  ranking_kernels().products(
      {vectors, count, model_->centres->width, products.get(), columns_.n_padded()},
      columns_.panels());
  return products;
}

SignSearch CellEncoder::make_search() const {
  const size_t n_bits = model_->n_bits;
  const auto products = products_of(model_->component(0), n_bits);
  std::vector<float> couplings;
  for (size_t bit = 0; bit < n_bits; ++bit)
    std::copy_n(&products[bit * columns_.n_padded()], n_bits, std::back_inserter(couplings));
  return {couplings.data(), n_bits};
}

// A field is a target less the pull of the other signs, and has its own bit's sign.
RowTerms CellEncoder::terms_of(size_t cell, float square, const float* targets,
                               const float* fields) const {
  const auto signed_sum = [&](const float* values) {
    return annealing_kernels().signed_sum(values, fields, model_->n_bits);
  };
  const float overlap = signed_sum(targets);
  const float rebuilt_square = total_square_ + overlap - signed_sum(fields);
  const float stretch = overlap / std::max(rebuilt_square, 1e-5f * total_square_ + 1e-30f);
  const float error = square * std::max(1 - stretch * overlap, 0.0f);
  RowTerms terms{.bias = square - 2 * kSharedError * error,
                 .scale = std::sqrt(square) * stretch,
                 // The row's estimate of its distance from itself, with room for rounding.
                 .reach = (2 * (1 - kSharedError) + kReach) * error + 1e-4f * square + 1e-35f};
  if (model_->by_product) {
    // A row with a large error may have a large product, so it should be measured early.
    terms.bias = -1.5f * std::sqrt(error / float(model_->n_features + 3));
  } else if (!model_->has_own_tables(cell)) {
    // Tables that cells share measure the query from the origin, not from the centre.
    terms.bias += 2 * terms.scale * signed_sum(&centre_products_[cell * columns_.n_padded()]);
  }
  return terms;
}

void CellEncoder::encode(size_t first, size_t count, float* vectors, const uint32_t* cells,
                         GrowingCells& growing) const {
  const Centres& centres = *model_->centres;
  const size_t n_bits = model_->n_bits, width = centres.width;
  float squares[kTaskEntries];
  for (size_t i = 0; i < count; ++i) {
    float* vector = vectors + i * width;
    const float* centre = centres[cells[i]];
    squares[i] = ranking_kernels().squared_distance(vector, centre, width);
    const float per_length = 1 / std::sqrt(std::max(squares[i], 1e-37f));
    for (size_t j = 0; j < width; ++j) vector[j] = (vector[j] - centre[j]) * per_length;
  }
  const auto targets = products_of(vectors, count), fields = allocate<float>(count * n_bits);
  for (size_t i = 1; n_bits < columns_.n_padded() && i < count; ++i)
    std::copy_n(&targets[i * columns_.n_padded()], n_bits, &targets[i * n_bits]);
  Workers alone(1);
  search_.best_signs(targets.get(), count, kEffort, alone, fields.get());

  std::vector<uint8_t> code(2 * model_->n_pairs);
  for (size_t i = 0; i < count; ++i) {
    annealing_kernels().pack_signs(&fields[i * n_bits], n_bits, code.data());
    const RowTerms terms =
        terms_of(cells[i], squares[i], &targets[i * n_bits], &fields[i * n_bits]);
    growing.write(first + i, code.data(), terms);
  }
}

Cells CellEncoder::appended(const Cells& cells, const VectorStore& store, bool by_angle,
                            Workers& workers) const {
  const Centres& centres = *model_->centres;
  const size_t n_copies = model_->n_copies, width = centres.width;
  const RowsToPlace rows{store, cells.n_rows, by_angle};
  const Placing placing = place(centres, rows, n_copies, workers);
  GrowingCells growing(cells, placing, workers);

  const size_t n_entries = placing.cells.size();
  const size_t n_threads = workers.threads_for(15.0 * double(n_entries * model_->n_bits));
  workers.run(ceil_div(n_entries, kTaskEntries), n_threads, [&](size_t task, size_t) {
    const size_t first = task * kTaskEntries, count = std::min(kTaskEntries, n_entries - first);
    const auto vectors = zeroed<float>((count + kQueryPadding) * width);
    rows.read(centres, first / n_copies, count / n_copies, vectors.get());
    for (size_t i = count - 1; n_copies == 2 && i > 0; --i)
      std::copy_n(&vectors[i / 2 * width], width, &vectors[i * width]);
    encode(first, count, vectors.get(), &placing.cells[first], growing);
  });
  return std::move(growing.cells);
}

}  // namespace hashldl
