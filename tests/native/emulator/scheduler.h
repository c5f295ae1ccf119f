#pragma once

#include <cuda_runtime.h>

namespace emulator {

// The order in which blocks, warps and lanes run.
enum class Order { kForward, kBackward, kShuffled };

// Returns how many barriers its blocks passed.
int64_t run_grid(dim3 grid, dim3 block, Order order, Body kernel);

[[noreturn]] void die(const char* reason);

}  // namespace emulator
