// Public header: maps row-major positions to the elements of any strided layout, on the host or a
// GPU. It is the checked way into tensor/offset_calculator.h for other people's custom ops, and
// needs neither Paddle nor a library; see docs/writing-ops.md.
#pragma once

#include <optional>
#include <vector>

#include "safeops/tensor/offset_calculator.h"

namespace safeops {

// The calculator for elements of type T. Strides count elements, and may be negative or zero.
// `Index` is uint64_t, or uint32_t, which is faster on a GPU.
//
// Returns nullopt if the layout is malformed, or a position or byte offset would not fit Index.
// This does not throw, because a standard exception from a registered op aborts Paddle.
template <class T, class Index = uint64_t>
std::optional<OffsetCalculator<Index>> make_offsets(const std::vector<int64_t>& shape,
                                                    const std::vector<int64_t>& strides) {
  static_assert(std::is_same_v<Index, uint32_t> || std::is_same_v<Index, uint64_t>);
  constexpr __int128 kLimit = sizeof(Index) == 4 ? INT32_MAX : INT64_MAX / 2;
  constexpr int64_t kWidth = sizeof(T);
  if (shape.size() != strides.size() || shape.size() > size_t{kMaxRank}) return std::nullopt;
  const int64_t smallest = shape.empty() ? 1 : *std::min_element(shape.begin(), shape.end());
  if (smallest < 0) return std::nullopt;

  Walk<1> walk;
  __int128 count = 1, reach = 0;
  for (size_t i = 0; smallest > 0 && i < shape.size(); ++i) {
    if (shape[i] == 1) continue;  // its stride is arbitrary
    const __int128 stride = strides[i];
    count *= shape[i];
    reach += (shape[i] - 1) * (stride < 0 ? -stride : stride);
    if (count > kLimit || reach > kLimit / kWidth) return std::nullopt;
    walk.append({shape[i], {strides[i] * kWidth}});
  }
  return OffsetCalculator<Index>(walk);
}

// The element at a position. `origin` points to the element at position 0.
template <class T, class Index>
SAFEOPS_HD T& element_at(T* origin, const OffsetCalculator<Index>& offsets,
                         typename Tag<Index>::Type position) {
  using Byte = std::conditional_t<std::is_const_v<T>, const char, char>;
  return *reinterpret_cast<T*>(reinterpret_cast<Byte*>(origin) + offsets(position).of[0]);
}

}  // namespace safeops
