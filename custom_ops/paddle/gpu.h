#pragma once

#include <memory>

#include "core/device.h"
#include "paddle/phi/api/include/tensor.h"

namespace safeops::glue {

// The GPU that holds `tensor`, on Paddle's current stream for it. While the result lives, that GPU
// is the thread's current one. Throws if the library was built without CUDA.
std::unique_ptr<Device> open_gpu(Memory& memory, const paddle::Tensor& tensor, int index);

}  // namespace safeops::glue
