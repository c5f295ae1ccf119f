// Greedy non-maximum suppression (NMS) on CUDA, for many lists of boxes at once: each box is kept
// unless its IoU with a box kept earlier in its list is above a threshold. The nms and
// generate_proposals ops call it after top-k. greedy_nms_cpu.h is the CPU's version.
#pragma once

#include "safeops/base/box.h"
#include "safeops/base/function_ref.h"
#include "safeops/cuda/device.h"

namespace safeops::cuda {

// The input: `lists` lists of `slots` boxes, each in order of priority.
template <class T>
struct NmsProblem {
  int64_t lists, slots;
  const Box<T>* boxes;    // [lists, slots]
  const uint8_t* usable;  // [lists, slots]; a slot with 0 is passed over
  const int64_t* labels;  // [lists, slots] or null; only equal ones compete, and eta must be 1
  int64_t limit;          // the most that a list keeps, from 1 to `slots`
  NmsRule<T> rule;
};

// The boxes that each list has kept, and the slots of the input that they came from.
template <class T>
struct NmsResult {
  int32_t* counts;  // [lists]
  int32_t* slots;   // [lists, limit]
  Box<T>* boxes;    // [lists, limit]
  uint8_t* closed;  // [lists]; a list with 1 takes no more boxes
};

// A callback between two rounds of candidates. It gets the result so far and the first slot of the
// next round, and may queue work that closes lists.
template <class T>
using BetweenRounds = FunctionRef<void(const NmsResult<T>&, int64_t)>;

// Greedy NMS, finished on the device without waiting for it. For float and double.
template <class T>
NmsResult<T> greedy_nms(CudaDevice& device, const NmsProblem<T>& problem,
                        BetweenRounds<T> between_rounds);

}  // namespace safeops::cuda
