#include "index/row_ids.hpp"

#include <functional>
#include <string>

namespace hashldl {
namespace {

constexpr size_t kSpareDivisor = 16;
constexpr size_t kPollInterval = 1 << 20;

std::string spelled(int64_t id) { return "id " + std::to_string(id); }

std::string spelled(std::string_view id) {
  std::string text = "id '" + std::string(id) + "'";
  std::replace(text.begin(), text.end(), '\0', ' ');  // It would end the message.
  return text;
}

bool ascend(RowIds::Ids ids) {
  return std::adjacent_find(ids.begin(), ids.end(), std::greater_equal{}) == ids.end();
}

const uint64_t* as_keys(const int64_t* ids) { return reinterpret_cast<const uint64_t*>(ids); }

size_t checked_size(size_t n_rows) {
  if (n_rows <= kMaxRows) return n_rows;
  throw std::length_error("an index holds at most " + std::to_string(kMaxRows) + " rows");
}

void set_bits(uint64_t* mask, size_t begin, size_t end) {
  for (size_t w = begin / 64; 64 * w < end; ++w) {
    mask[w] |= low_bits(end - 64 * w) & ~low_bits(begin - std::min(begin, 64 * w));
  }
}

}  // namespace

MissingId::MissingId(int64_t id) : std::out_of_range(spelled(id) + " is not in the index") {}
MissingId::MissingId(std::string_view id)
    : std::out_of_range(spelled(id) + " is not in the index") {}

RowIds::RowIds(size_t n_rows, std::shared_ptr<const int64_t[]> ids, uint64_t next_id, Poll poll)
    : n_rows_(checked_size(n_rows)),
      n_present_(n_rows),
      next_id_(next_id),
      poll_(poll),
      ids_(std::move(ids)),
      lookup_(std::make_shared<Lookup>()) {}

RowIds::RowIds(const Texts& texts, Poll poll) : RowIds(texts.size(), nullptr, texts.size(), poll) {
  texts_ = texts;
}

// An id that was removed and added again has two rows, and the table holds the later.
uint32_t RowIds::look_up(int64_t id) const {
  RowTable& table = lookup_->table;
  size_t& n_indexed = lookup_->n_indexed;
  if (n_indexed > n_rows_) throw std::logic_error("these are not the latest ids");
  if (n_rows_ > table.capacity()) table = RowTable(n_rows_, 1), n_indexed = 0;
  for (const uint64_t* keys = as_keys(ids()); n_indexed < n_rows_;) {
    table.prefetch(keys + std::min(n_indexed + 16, n_rows_ - 1));
    table.slot(keys, keys + n_indexed) = uint32_t(n_indexed);
    if (++n_indexed % kPollInterval == 0) poll_();
  }
  return table.slot(as_keys(ids()), as_keys(&id));
}

uint32_t RowIds::row_of(int64_t id) const {
  const uint64_t row = ids_ ? look_up(id) : uint64_t(id);
  return row < n_rows_ && is_marked(present(), row) ? uint32_t(row) : RowTable::kMissing;
}

void RowIds::find(Ids ids, uint32_t* rows) const {
  for (const int64_t id : ids) {
    if ((*rows++ = row_of(id)) == RowTable::kMissing) throw MissingId(id);
  }
}

void RowIds::find(const Texts& texts, int64_t* ids) const {
  lookup_->of_texts.find(texts_ ? *texts_ : Texts(), texts, poll_, ids);
  for (int64_t& id : std::span(ids, texts.size())) {
    if (id == TextTable::kMissing || !contains(id)) id = -1;
  }
}

Candidates RowIds::candidates(Ids ids) const {
  const auto mask = zeroed<uint64_t>(mask_words_for(n_rows_));
  size_t count = 0;
  for (const int64_t id : ids) {
    const uint32_t row = row_of(id);
    if (row == RowTable::kMissing || is_marked(mask.get(), row)) continue;
    mask[row / 64] |= uint64_t{1} << row % 64;
    ++count;
  }
  return {mask, count};
}

Candidates RowIds::candidates(const bool* flags) const {
  const auto mask = zeroed<uint64_t>(mask_words_for(n_rows_));
  size_t count = 0;
  for (size_t row = 0; row < n_rows_; ++row) {
    const bool is_allowed = is_marked(present(), row) && *flags++;
    mask[row / 64] |= uint64_t{is_allowed} << row % 64;
    count += is_allowed;
  }
  return {mask, count};
}

void RowIds::list_present(int64_t* rows) const {
  for (size_t row = 0; row < n_rows_; ++row) {
    if (is_marked(present(), row)) *rows++ = int64_t(row);
  }
}

void RowIds::check_automatic(size_t count) const {
  constexpr uint64_t kEnd = uint64_t{INT64_MAX} + 1;
  if (count > kEnd - std::min(next_id_, kEnd)) {
    throw std::invalid_argument("automatic ids would pass the int64 limit; pass ids");
  }
}

void RowIds::check_new(Ids ids) const {
  if (!ascend(ids)) {
    RowTable seen(ids.size(), 1);
    const uint64_t* keys = as_keys(ids.data());
    for (size_t i = 0; i < ids.size(); ++i) {
      if ((i + 1) % kPollInterval == 0) poll_();
      seen.prefetch(keys + std::min(i + 16, ids.size() - 1));
      uint32_t& earlier = seen.slot(keys, keys + i);
      if (earlier != RowTable::kMissing) {
        throw std::invalid_argument(spelled(ids[i]) + " is given more than once");
      }
      earlier = uint32_t(i);
    }
  }
  for (const int64_t id : ids) {
    if (n_present_ && (id < 0 || uint64_t(id) < next_id_) && contains(id)) {
      throw std::invalid_argument(spelled(id) + " is already in the index");
    }
  }
}

void RowIds::check_new(const Texts& texts) const {
  checked_size(n_rows_ + texts.size());
  if (const uint32_t repeat = TextTable().catch_up(texts, poll_); repeat != TextTable::kMissing) {
    throw std::invalid_argument(spelled(texts[repeat]) + " is given more than once");
  }
  if (!n_present_) return;
  std::vector<int64_t> ids(texts.size());
  find(texts, ids.data());
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] >= 0) throw std::invalid_argument(spelled(texts[i]) + " is already in the index");
  }
}

// A copy of the mask, with any further rows marked too.
std::shared_ptr<uint64_t[]> RowIds::mask_for(size_t n_rows) const {
  auto mask = zeroed<uint64_t>(mask_words_for(n_rows));
  if (present_) std::copy_n(present(), mask_words_for(n_rows_), mask.get());
  set_bits(mask.get(), present_ ? n_rows_ : 0, n_rows);
  return mask;
}

RowIds RowIds::added(Ids ids, bool automatic) const {
  RowIds grown = *this;
  if (ids.empty()) return grown;
  const size_t end = grown.n_rows_ = checked_size(n_rows_ + ids.size());
  grown.n_present_ += ids.size();
  if (present_) grown.present_ = mask_for(end);
  const bool ascending = automatic || ascend(ids);
  const int64_t largest = ascending ? ids.back() : *std::max_element(ids.begin(), ids.end());
  if (largest >= 0) grown.next_id_ = std::max(next_id_, uint64_t(largest) + 1);
  if (!ids_ && ascending && ids[0] == int64_t(n_rows_) && largest == int64_t(end - 1)) return grown;

  if (capacity_ < end) {
    grown.capacity_ = std::max(end, n_rows_ + n_rows_ / kSpareDivisor);
    const auto room = allocate<int64_t>(grown.capacity_);
    for (size_t row = 0; row < n_rows_; ++row) room[row] = id_of(row);
    grown.ids_ = room;
  }
  std::copy(ids.begin(), ids.end(), const_cast<int64_t*>(grown.ids()) + n_rows_);
  return grown;
}

RowIds RowIds::named(const Texts& newest) const {
  RowIds grown = *this;
  grown.texts_ = texts_.value_or(Texts()).appended(newest);
  if (grown.texts_->size() != n_rows_ || next_id_ != n_rows_) {
    throw std::invalid_argument("ids must be all integers or all text");
  }
  return grown;
}

RowIds RowIds::without(Ids ids) const {
  RowIds rest = *this;
  const auto mask = mask_for(n_rows_);
  for (const int64_t id : ids) {
    uint32_t row;
    find({&id, 1}, &row);
    rest.n_present_ -= mask[row / 64] >> row % 64 & 1;
    mask[row / 64] &= ~(uint64_t{1} << row % 64);
  }
  rest.present_ = mask;
  return rest;
}

RowIds RowIds::compacted() const {
  if (texts_) return {texts_->filtered(present()), poll_};
  const auto ids = allocate<int64_t>(n_present_);
  list_present(ids.get());
  for (int64_t& id : std::span(ids.get(), n_present_)) id = id_of(id);
  return {n_present_, ids, next_id_, poll_};
}

}  // namespace hashldl
