// Deferred index checks. A gather or scatter (kernels/gather_scatter/) that must not wait for the
// GPU skips a position that is out of range and notes it in a log. The CudaDevice of a later op
// turns that into the IndexError.
//
// Each GPU's log lies in host memory that the GPU can write, so looking at it costs one load.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "safeops/base/function_ref.h"

namespace safeops::cuda {

struct IndexLog {
  // A new number, never 0, whenever the host takes the entry. The first thread that claims a
  // generation fills the entry, and no other writes to it until the next.
  unsigned generation;
  unsigned is_filled;

  const char* op;
  int64_t position, size;
  int axis;
  // Only for an id that a guard has found outside [first, size).
  const char* argument;
  int64_t first;

  // The log of the current GPU. Safe to call during graph capture.
  static IndexLog* open(int device);

  // If the current GPU's log has an entry, waits for the GPU, empties the log and throws. Otherwise
  // it does not wait.
  static void raise_if_filled(int device);

  // Waits for every GPU that has a log, and throws for the first entry. Waiting would spoil a graph
  // capture, so this refuses while the stream that `stream_of` gives for a GPU is being captured.
  static void wait_and_raise(FunctionRef<cudaStream_t(int)> stream_of);
};

}  // namespace safeops::cuda
