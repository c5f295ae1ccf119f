#include "safeops/cuda/known_values.h"

#include <algorithm>

#include "safeops/base/cast.h"
#include "safeops/tensor/broadcast.h"

namespace safeops::cuda {
namespace {

constexpr Extent kNoValues{INT64_MAX, INT64_MIN};

Extent joined(const Extent& a, const Extent& b) {
  return {min_of(a.lowest, b.lowest), max_of(a.highest, b.highest)};
}

template <class T>
std::vector<Extent> column_ranges(const View& host) {
  const int64_t columns = host.rank() > 1 && host.shape.back() <= kMaxRank ? host.shape.back() : 1;
  std::vector<Extent> ranges(columns, kNoValues);
  for (int64_t column = 0, count = host.count(); column < columns; ++column) {
    Extent range = kNoValues;
    for (int64_t i = column; i < count; i += columns) {
      T element;
      memcpy(&element, host.data + i * sizeof(T), sizeof(T));  // which may be misaligned
      if constexpr (std::is_same_v<T, uint64_t>) element = min_of<T>(element, INT64_MAX);
      const auto value = static_cast<int64_t>(element);
      range = joined(range, {value, value});
    }
    ranges[column] = range;
  }
  return ranges;
}

}  // namespace

void KnownValues::note_copy(const View& host, const View& copy) {
  if (host.dtype == DType::kBool) {
    const int64_t count = host.count();
    return arrays_.push_back({copy, {}, count - std::count(host.data, host.data + count, 0)});
  }
  with_element_type(host.dtype, [&](auto element) {
    using T = typename decltype(element)::Type;
    if constexpr (std::is_integral_v<T>) arrays_.push_back({copy, column_ranges<T>(host), 0});
  });
}

void KnownValues::note_range(const View& integers, Extent range) {
  arrays_.push_back({integers, {range}, 0});
}

const KnownValues::Array* KnownValues::array_under(const View& view) const {
  for (const Array& array : arrays_) {
    // Unsigned, so that an address before the array is far beyond it.
    const uint64_t distance =
        reinterpret_cast<uintptr_t>(view.data) - reinterpret_cast<uintptr_t>(array.view.data);
    const uint64_t bytes = array.view.count() * array.view.width();
    if (view.dtype == array.view.dtype && distance < bytes) return &array;
  }
  return nullptr;
}

std::optional<Extent> KnownValues::range_of(const View& integers) const {
  const Array* const array = array_under(integers);
  if (!array || array->ranges.empty()) return std::nullopt;
  const auto columns = static_cast<int64_t>(array->ranges.size());
  bool is_column = true;
  for (int axis = 0; axis < integers.rank(); ++axis) {
    is_column &= integers.shape[axis] == 1 || integers.strides[axis] % columns == 0;
  }
  const int64_t first = (integers.data - array->view.data) / integers.width();
  if (is_column) return array->ranges[first % columns];
  Extent all = kNoValues;
  for (const Extent& range : array->ranges) all = joined(all, range);
  return all;
}

std::optional<int64_t> KnownValues::count_of(const View& mask) const {
  const Array* const array = array_under(mask);
  if (!array) return std::nullopt;
  const View distinct = without_repeats(mask);
  if (!distinct.is_dense() || distinct.count() != array->view.count()) return std::nullopt;
  return array->set_count * (mask.count() / distinct.count());
}

}  // namespace safeops::cuda
