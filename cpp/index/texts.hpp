// Text ids: a list of strings in two flat arrays, and a table that finds them.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace hashldl {

// Runs now and then during long work, and cancels by throwing.
using Poll = void (*)();

// Text i is bytes[offsets[i]] up to bytes[offsets[i + 1]]. A list never changes. Successive ones
// share the spare room at their end, so append only to the latest.
class Texts {
 public:
  Texts();
  Texts(size_t size, std::shared_ptr<const int64_t[]> offsets, size_t n_bytes,
        std::shared_ptr<const char[]> bytes);

  size_t size() const { return size_; }
  size_t n_bytes() const { return n_bytes_; }
  const int64_t* offsets() const { return offsets_.get(); }
  const char* bytes() const { return bytes_.get(); }
  // Checks the offsets here, because a mapped file is opened without reading them.
  std::string_view operator[](size_t i) const;

  Texts appended(const Texts& more) const;
  Texts filtered(const uint64_t* mask) const;

 private:
  Texts with_room(size_t capacity, size_t byte_capacity) const;
  void push(std::string_view text);

  size_t size_, n_bytes_;
  std::shared_ptr<const int64_t[]> offsets_;
  std::shared_ptr<const char[]> bytes_;
  size_t capacity_ = 0, byte_capacity_ = 0;  // Where the arrays are ours to extend.
};

// Finds the last place of a text in a list that only grows.
class TextTable {
 public:
  static constexpr uint32_t kMissing = UINT32_MAX;

  // Takes in the texts that are new. Returns the place of one that repeats another, or kMissing.
  uint32_t catch_up(const Texts& texts, Poll poll);
  // Writes the place of each wanted text, or kMissing.
  void find(const Texts& texts, const Texts& wanted, Poll poll, int64_t* places);

 private:
  // The tag is part of the hash, and spares most comparisons of texts.
  struct Slot {
    uint32_t place = kMissing, tag = 0;
  };

  template <class Visit>
  void visit_slots(const Texts& texts, const Texts& wanted, size_t first, Poll poll, Visit visit);

  std::vector<Slot> slots_;
  size_t n_indexed_ = 0;
};

}  // namespace hashldl
