// Dims, the list of one integer per axis in which all code holds shapes and strides. Its capacity
// is fixed at Paddle's highest rank, so it never allocates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "safeops/base/error.h"

namespace safeops {

inline constexpr int kMaxRank = 9;  // Paddle's limit

// A size that a static graph learns only at run time. Shape inference passes it through.
inline constexpr int64_t kUnknown = -1;

// One integer per axis: a shape, strides, or slice bounds.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(values.begin(), values.end()) {}

  template <class Iterator>
  Dims(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }

  static Dims filled(int size, int64_t value) {
    Dims dims;
    while (dims.size() < size) dims.push_back(value);
    return dims;
  }

  void push_back(int64_t value) {
    require(size_ < kMaxRank, "got more than ", kMaxRank, " axes, the most that a tensor has");
    values_[size_++] = value;
  }

  int size() const { return size_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t back() const { return values_[size_ - 1]; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  bool contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

  bool operator==(const Dims& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }
  bool operator!=(const Dims& other) const { return !(*this == other); }

 private:
  int size_ = 0;
  int64_t values_[kMaxRank] = {};
};

inline std::string to_text(const Dims& dims) {
  std::string text;
  for (int64_t value : dims) text += (text.empty() ? "" : ", ") + std::to_string(value);
  return "[" + text + "]";
}

}  // namespace safeops
