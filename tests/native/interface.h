// A C interface to the ops, for tests without Paddle. backend.py is its other half.
#pragma once

#include <map>
#include <string>

#include "safeops/device/device.h"

namespace safeops::testing {

struct Array {
  char* data;
  int32_t dtype, rank;
  int64_t shape[kMaxRank], strides[kMaxRank];
};

// Tensors by position, and all else as a stream of 64-bit words. A list or text is its length and
// then its entries; a real number is the bits of a double.
class Arguments {
 public:
  Arguments(const Array* tensors, const int64_t* words) : tensors_(tensors), words_(words) {}

  View tensor(int64_t index) const {
    const Array& a = tensors_[index];
    return {a.data,
            static_cast<DType>(a.dtype),
            {a.shape, a.shape + a.rank},
            {a.strides, a.strides + a.rank}};
  }

  int64_t integer() { return *words_++; }
  bool flag() { return integer() != 0; }
  float real() { return static_cast<float>(bit_cast<double>(integer())); }
  Dims list() { return sequence<Dims>(); }
  std::string text() { return sequence<std::string>(); }

 private:
  template <class Sequence>
  Sequence sequence() {
    const int64_t length = integer();
    words_ += length;
    return Sequence(words_ - length, words_);
  }

  const Array* tensors_;
  const int64_t* words_;
};

using OpTable = std::map<std::string, void (*)(Device&, Arguments&)>;

struct Registration {
  explicit Registration(OpTable ops);
};

}  // namespace safeops::testing
