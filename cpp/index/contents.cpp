#include "index/contents.hpp"

namespace hashldl {

Contents Contents::added(const NewRows& rows, Workers& workers) const {
  Contents grown{ids.added(rows.ids, rows.automatic_ids)};
  if (codes) grown.codes = codes->appended(rows.codes, rows.ids.size(), workers);
  if (vectors) grown.vectors = vectors->appended(rows.vectors, rows.copies_vectors);
  grown.cells = cells;
  return grown;
}

Contents Contents::without(RowIds::Ids removed) const {
  Contents rest = *this;
  rest.ids = ids.without(removed);
  return rest;
}

Contents Contents::compacted(Workers& workers) const {
  if (ids.n_present() == ids.n_rows()) return *this;
  Contents rest{ids.compacted()};
  if (codes) rest.codes = codes->filtered(ids.present(), workers);
  if (vectors) rest.vectors = vectors->filtered(ids.present(), workers);
  if (cells) rest.cells = std::make_shared<Cells>(cells->filtered(ids.present(), workers));
  return rest;
}

}  // namespace hashldl
