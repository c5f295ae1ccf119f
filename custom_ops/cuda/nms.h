#pragma once

#include "core/boxes.h"
#include "cuda/device.h"

namespace safeops::cuda {

// Lists of equal length, each in priority order.
template <class T>
struct NmsProblem {
  int64_t lists, slots;
  const Box<T>* boxes;    // [lists, slots]
  const uint8_t* usable;  // [lists, slots]; a slot with 0 is passed over
  int64_t limit;          // the most that a list keeps, from 1 to `slots`
  T threshold;            // infinity keeps every usable box
  T eta, pixel;
};

template <class T>
struct NmsResult {
  int32_t* counts;  // [lists]
  int32_t* slots;   // [lists, limit]
  Box<T>* boxes;    // [lists, limit]
};

// Greedy NMS, finished on the device without waiting for it. For float and double.
template <class T>
NmsResult<T> suppress(CudaDevice& device, const NmsProblem<T>& problem);

}  // namespace safeops::cuda
