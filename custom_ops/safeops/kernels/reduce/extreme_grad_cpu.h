// The gradient of a maximum or minimum over the middle axis of dense [outer, length, inner] floats.
#pragma once

#include "safeops/cpu/parallel.h"
#include "safeops/device/device.h"

namespace safeops::cpu {

// Each element that equals its extreme gets the gradient, or with `shares` an equal part of it.
// `extremes` and `grad` are [outer, inner], and no extreme is NaN.
template <class T>
void extreme_grad(const View& x, const T* extremes, const T* grad, bool shares, T* x_grad) {
  constexpr int64_t kWidth = 256;
  const int64_t length = x.shape[1], inner = x.shape[2], strips = ceil_div(inner, kWidth);
  const auto run_along = [&](int64_t row) {
    const T *const elements = reinterpret_cast<const T*>(x.data) + row * length,
                   top = extremes[row];
    int64_t ties = 0;
    for (int64_t i = 0; shares && i < length; ++i) ties += elements[i] == top;
    const T part = grad[row] / T(max_of<int64_t>(ties, 1));
    for (int64_t i = 0; i < length; ++i) x_grad[row * length + i] = part * T(elements[i] == top);
  };
  const auto run_across = [&](int64_t outer, int64_t first) {
    const int64_t width = min_of(kWidth, inner - first), origin = outer * length * inner + first;
    const T* const elements = reinterpret_cast<const T*>(x.data) + origin;
    const T* const tops = extremes + outer * inner + first;
    T parts[kWidth] = {};
    for (int64_t at = 0; shares && at < length * inner; at += inner) {
      for (int64_t j = 0; j < width; ++j) parts[j] += T(elements[at + j] == tops[j]);
    }
    for (int64_t j = 0; j < width; ++j) {
      parts[j] = grad[outer * inner + first + j] / max_of(parts[j], T{1});
    }
    for (int64_t at = 0; at < length * inner; at += inner) {
      T* const out = x_grad + origin + at;
      for (int64_t j = 0; j < width; ++j) out[j] = parts[j] * T(elements[at + j] == tops[j]);
    }
  };
  const int workers = workers_for(2 * x.count() * x.width());
  parallel_for(x.shape[0] * strips, workers, [&](int64_t begin, int64_t end, int) {
    for (int64_t task = begin; task < end; ++task) {
      inner == 1 ? run_along(task) : run_across(task / strips, task % strips * kWidth);
    }
  });
}

}  // namespace safeops::cpu
