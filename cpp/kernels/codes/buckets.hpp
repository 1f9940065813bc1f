// Kernels that sort packed codes into buckets by some of their bits, and compare them there.
#pragma once

#include "kernels/hits.hpp"
#include "simd/dispatch.hpp"

namespace hashldl {

// The bits that choose a bucket. They are its key as they stand if they fit, and are hashed if not.
struct KeyBits {
  const uint64_t* mask;
  size_t n_words;
  size_t n_marked;
  size_t width;  // Of a key: from 1 to 32.
};

// Step s of a search looks in table s % n_tables, at keys s / n_tables bits from the query's.
struct TableStep {
  const uint64_t* masks;  // Of each table's bits.
  size_t n_words, n_tables;
  uint32_t step;
};

// Codes of one word lie in the bucket's order. Longer ones are found by their rows.
struct Bucket {
  const uint64_t* codes;
  const uint32_t* rows;
  size_t size;
};

// A record is a code and one more word, which is the caller's.
struct RecordSink {
  void (*take)(void* context, const uint64_t* earlier, const uint64_t* later, uint32_t distance);
  void* context;
};

struct BucketKernels {
  // The codes are `stride` words apart.
  void (*keys)(const uint64_t* codes, size_t stride, size_t count, const KeyBits&, uint32_t* keys);
  // Writes the rows within the limit that no earlier step finds, and returns their number.
  size_t (*new_hits)(const uint64_t* query, const Bucket&, const TableStep&, uint32_t limit, Hit*);
  // Compares each record with the `window` that follow it.
  void (*near_records)(const uint64_t* records, size_t n_words, size_t count, size_t window,
                       uint32_t limit, const RecordSink&);
  uint32_t (*count_ones)(const uint64_t* code, size_t n_words);
  uint32_t (*count_differing)(const uint64_t* a, const uint64_t* b, size_t n_words);
};
HASHLDL_KERNEL_TABLE(BucketKernels, bucket_kernels)

}  // namespace hashldl
