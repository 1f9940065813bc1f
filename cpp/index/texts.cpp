#include "index/texts.hpp"

#include <bit>
#include <functional>
#include <stdexcept>

#include "core/buffer.hpp"
#include "core/layout.hpp"

namespace hashldl {
namespace {

constexpr size_t kSpareDivisor = 8;
constexpr size_t kPollInterval = 1 << 18;
constexpr size_t kPrefetched = 16;

}  // namespace

Texts::Texts() : Texts(0, zeroed<int64_t>(1), 0, allocate<char>(1)) {}

Texts::Texts(size_t size, std::shared_ptr<const int64_t[]> offsets, size_t n_bytes,
             std::shared_ptr<const char[]> bytes)
    : size_(size), n_bytes_(n_bytes), offsets_(std::move(offsets)), bytes_(std::move(bytes)) {}

std::string_view Texts::operator[](size_t i) const {
  if (i >= size_) throw std::out_of_range("a row is past the end of the text ids");
  const uint64_t begin = offsets_[i], end = offsets_[i + 1];
  if (begin > end || end > n_bytes_) throw std::invalid_argument("the text ids are damaged");
  return {bytes() + begin, size_t(end - begin)};
}

Texts Texts::with_room(size_t capacity, size_t byte_capacity) const {
  const auto offsets = allocate<int64_t>(capacity + 1);
  offsets[0] = 0;
  Texts copy(0, offsets, 0, allocate<char>(byte_capacity + 1));
  copy.capacity_ = capacity, copy.byte_capacity_ = byte_capacity;
  for (size_t i = 0; i < size_; ++i) copy.push((*this)[i]);
  return copy;
}

void Texts::push(std::string_view text) {
  // Only offsets that run backwards can make the texts longer than their bytes.
  if (text.size() > byte_capacity_ - n_bytes_) {
    throw std::invalid_argument("the text ids are damaged");
  }
  std::copy(text.begin(), text.end(), const_cast<char*>(bytes()) + n_bytes_);
  const_cast<int64_t*>(offsets())[++size_] = int64_t(n_bytes_ += text.size());
}

Texts Texts::appended(const Texts& more) const {
  if (!more.size_) return *this;
  const size_t size = size_ + more.size_, n_bytes = n_bytes_ + more.n_bytes_;
  const bool fits = size <= capacity_ && n_bytes <= byte_capacity_;
  Texts grown =
      fits ? *this : with_room(size + size_ / kSpareDivisor, n_bytes + n_bytes_ / kSpareDivisor);
  for (size_t i = 0; i < more.size_; ++i) grown.push(more[i]);
  return grown;
}

Texts Texts::filtered(const uint64_t* mask) const {
  Texts rest = Texts().with_room(size_, n_bytes_);
  for (size_t i = 0; i < size_; ++i) {
    if (is_marked(mask, i)) rest.push((*this)[i]);
  }
  return rest;
}

// Calls visit(i, slot, tag) for each wanted text from `first` on, with the slot that holds it or
// the empty one where it belongs.
template <class Visit>
void TextTable::visit_slots(const Texts& texts, const Texts& wanted, size_t first, Poll poll,
                            Visit visit) {
  const size_t last_slot = slots_.size() - 1;
  for (size_t start = first; start < wanted.size(); start += kPrefetched) {
    const size_t count = std::min(kPrefetched, wanted.size() - start);
    uint64_t hashes[kPrefetched];
    for (size_t j = 0; j < count; ++j) {
      hashes[j] = std::hash<std::string_view>{}(wanted[start + j]);
      prefetch_bytes(&slots_[hashes[j] & last_slot], 1);
    }
    for (size_t j = 0; j < count; ++j) {
      const auto tag = uint32_t(hashes[j] >> 32);
      const auto ends_search = [&](Slot slot) {
        return slot.place == kMissing ||
               (slot.tag == tag && texts[slot.place] == wanted[start + j]);
      };
      size_t at = hashes[j] & last_slot;
      while (!ends_search(slots_[at])) at = (at + 1) & last_slot;
      visit(start + j, slots_[at], tag);
    }
    if ((start - first + kPrefetched) % kPollInterval == 0) poll();
  }
}

uint32_t TextTable::catch_up(const Texts& texts, Poll poll) {
  if (n_indexed_ > texts.size()) throw std::logic_error("these are not the latest ids");
  if (const size_t fewest = texts.size() + texts.size() / 2 + 2; slots_.size() < fewest) {
    slots_ = std::vector<Slot>(std::bit_ceil(fewest));
    n_indexed_ = 0;
  }
  uint32_t repeat = kMissing;
  visit_slots(texts, texts, n_indexed_, poll, [&](size_t i, Slot& slot, uint32_t tag) {
    if (slot.place != kMissing) repeat = std::min(repeat, uint32_t(i));
    slot = {uint32_t(i), tag};
    n_indexed_ = i + 1;
  });
  return repeat;
}

void TextTable::find(const Texts& texts, const Texts& wanted, Poll poll, int64_t* places) {
  catch_up(texts, poll);
  visit_slots(texts, wanted, 0, poll,
              [&](size_t i, Slot slot, uint32_t) { places[i] = slot.place; });
}

}  // namespace hashldl
