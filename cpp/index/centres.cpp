#include "index/centres.hpp"

#include <cmath>

#include "core/buffer.hpp"

namespace hashldl {
namespace {

Districts or_one(Districts districts, size_t n_near, size_t count) {
  if (!districts.centres) districts = {nullptr, {uint32_t(n_near), uint32_t(count - n_near)}};
  return districts;
}

}  // namespace

Centres::Centres(std::vector<double> mean, double scale, std::span<const float> centres,
                 std::span<const float> stretches, Districts districts)
    : mean(std::move(mean)),
      scale(scale),
      n_features(this->mean.size()),
      width(round_up(n_features, kWidthPadding)),
      count(centres.size() / n_features),
      n_near(stretches.size()),
      districts(or_one(std::move(districts), n_near, count)),
      near_runs_(runs_of(false)),
      remote_runs_(runs_of(true)),
      rows_(zeroed<float>((count + kQueryPadding) * width)),
      shrinking_(n_near),
      near_(near_runs_.back().first_column + near_runs_.back().n_columns, width, INFINITY),
      remote_(remote_runs_.back().first_column + remote_runs_.back().n_columns, n_features) {
  for (size_t cell = 0; cell < count; ++cell)
    std::copy_n(&centres[cell * n_features], n_features, &rows_[cell * width]);
  for (const Run& run : near_runs_) {
    for (size_t i = 0, cell = run.first_cell; i < run.n_cells; ++i, ++cell) {
      // The rounded centre is the centre.
      const float square = near_.put(run.first_column + i, &rows_[cell * width], stretches[cell]);
      shrinking_[cell] = {1 / stretches[cell], square};
    }
  }
  for (const Run& run : remote_runs_) {
    for (size_t i = 0; i < run.n_cells; ++i)
      remote_.put(run.first_column + i, (*this)[run.first_cell + i]);
  }
}

std::vector<Centres::Run> Centres::runs_of(bool remote) const {
  std::vector<Run> runs;
  uint32_t cell = remote ? uint32_t(n_near) : 0, column = 0;
  for (size_t i = remote; i < districts.sizes.size(); i += 2) {
    const uint32_t size = districts.sizes[i];
    const auto n_columns = uint32_t(round_up(size, remote ? kPanelColumns : kBytePanelColumns));
    runs.push_back({cell, size, column, n_columns});
    cell += size, column += n_columns;
  }
  return runs;
}

}  // namespace hashldl
