#pragma once

#include "safeops/base/box.h"
#include "safeops/base/function_ref.h"
#include "safeops/cuda/device.h"

namespace safeops::cuda {

// Lists of equal length, each in priority order.
template <class T>
struct NmsProblem {
  int64_t lists, slots;
  const Box<T>* boxes;    // [lists, slots]
  const uint8_t* usable;  // [lists, slots]; a slot with 0 is passed over
  const int64_t* labels;  // [lists, slots] or null; only equal ones compete, and eta must be 1
  int64_t limit;          // the most that a list keeps, from 1 to `slots`
  NmsRule<T> rule;
};

template <class T>
struct NmsResult {
  int32_t* counts;  // [lists]
  int32_t* slots;   // [lists, limit]
  Box<T>* boxes;    // [lists, limit]
  uint8_t* closed;  // [lists]; a list with 1 takes no more boxes
};

// Is shown the result so far and the next slot, and may queue work that closes lists.
template <class T>
using BetweenRounds = FunctionRef<void(const NmsResult<T>&, int64_t)>;

// Greedy NMS, finished on the device without waiting for it. For float and double.
template <class T>
NmsResult<T> suppress(CudaDevice& device, const NmsProblem<T>& problem,
                      BetweenRounds<T> between_rounds);

}  // namespace safeops::cuda
