// One thread's room to compare some vectors with the centres in their nearest districts. Vectors
// that want the same district read it together, and none's results depend on the others.
#pragma once

#include "core/buffer.hpp"
#include "index/centres.hpp"

namespace hashldl {

// One vector's squared distances from stretched centres, or its products with them, among padding
// that is infinite.
struct CentreResults {
  float* values;
  size_t size;
  size_t home_size;  // The first values are all that the vector would be placed by, as a row.
  const uint32_t* first_cells;

  uint32_t cell(size_t at) const {
    return first_cells[at / kBytePanelColumns] + at % kBytePanelColumns;
  }
  // Lists the places of at least the `count` least values, or of all, in no order.
  std::span<Hit> lowest(size_t count, Scratch<Hit>& room) const;
};

class CentreComparer {
 public:
  static constexpr size_t kMostVectors = 96;

  CentreComparer(const Centres& centres, size_t n_vectors);

  float* vector(size_t i) { return &vectors_[i * centres_.width]; }
  // Compares a vector for each count, widely enough to find most of that many nearest centres. A
  // count of 0 compares it as a row is. Products need centres that have no districts.
  void compare(std::span<const size_t> counts, bool by_product);
  // Compares each vector with the same centres as the other's was.
  void compare_like(const CentreComparer& other);
  CentreResults results(size_t i) const;

 private:
  struct Visit {
    uint32_t district, vector, place;
  };
  // Where each result goes.
  struct Plan {
    std::vector<Visit> visits;  // In the order of their districts.
    uint32_t starts[kMostVectors + 1] = {}, home_ends[kMostVectors];
    size_t n_vectors = 0;
    Scratch<uint32_t> first_cells;  // For each panel of results.
  };

  void choose_districts(size_t i, size_t count);
  void place_results();
  void carry_out(const Plan& plan, bool by_product);
  void compare_remote(const Centres::Run& run, size_t offset, std::span<const Visit> visits,
                      bool by_product);

  const Centres& centres_;
  std::shared_ptr<float[]> vectors_;
  std::unique_ptr<CentreComparer> of_districts_;
  Plan own_plan_;
  const Plan* plan_ = &own_plan_;
  std::vector<Visit> unsorted_;
  uint32_t n_homes_[kMostVectors];  // How many of each vector's visits.
  Scratch<Hit> nearest_districts_;
  Scratch<int8_t> bytes_;
  Scratch<float> results_, gathered_, remote_results_;
};

}  // namespace hashldl
