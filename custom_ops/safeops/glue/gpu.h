// The glue's way to a GPU. gpu.cc is the one file of the glue that sees CUDA, and it also serves a
// build without CUDA, in which every GPU is refused.
#pragma once

#include <memory>
#include <optional>

#include "safeops/base/function_ref.h"
#include "safeops/device/device.h"

namespace phi {
class DeviceContext;
}

namespace safeops::glue {

// GPU `index`, on the stream of Paddle's `context` for it. While the result lives, that GPU is the
// thread's current one. Throws what gpu_refusal gives.
std::unique_ptr<Device> open_gpu(Memory& memory, int index, const phi::DeviceContext& context,
                                 const char* op);

bool is_built_with_cuda();

// Why the kernels cannot run on a GPU, or null if they can. Finds out once for each.
const Error* gpu_refusal(int index);

// Waits for the GPUs, and throws for a bad index that one of them has logged.
void check_indices(FunctionRef<const phi::DeviceContext&(int)> context_of_gpu);

// As 1000 * major + 10 * minor. Both are 0 in a build without CUDA.
struct CudaVersions {
  int toolkit, driver;
};
CudaVersions cuda_versions();

}  // namespace safeops::glue
