#include "paddle/gpu.h"

#ifdef PADDLE_WITH_CUDA
#include "cuda/device.h"
#endif

namespace safeops::glue {

#ifdef PADDLE_WITH_CUDA

namespace {

// Paddle allocates on the current GPU and answers with its stream, whatever place it is given.
class CurrentGpu {
 public:
  explicit CurrentGpu(int index) : index_(index) {
    cuda::check(cudaGetDevice(&previous_), "find the current device");
    // Even if it is current already: a new thread has no context until this call.
    cuda::check(cudaSetDevice(index), "select a device");
  }

  CurrentGpu(const CurrentGpu&) = delete;

  // A destructor cannot report a failure, and one here would recur in the next CUDA call.
  ~CurrentGpu() {
    if (previous_ != index_) cudaSetDevice(previous_);
  }

 private:
  int index_, previous_;
};

class PaddleGpu final : private CurrentGpu, public cuda::CudaDevice {
 public:
  PaddleGpu(Memory& memory, const paddle::Tensor& tensor, int index)
      : CurrentGpu(index), CudaDevice(memory, tensor.stream()) {}
};

}  // namespace

std::unique_ptr<Device> open_gpu(Memory& memory, const paddle::Tensor& tensor, int index) {
  return std::make_unique<PaddleGpu>(memory, tensor, index);
}

#else

std::unique_ptr<Device> open_gpu(Memory&, const paddle::Tensor&, int index) {
  fail(ErrorKind::kDevice, "the tensor is on GPU ", index,
       ", but paddle-safeops was built without ",
       "CUDA because nvcc was not found. Install the CUDA toolkit or set CUDA_HOME, and restart; ",
       "reinstall the package if it was compiled ahead of time");
}

#endif

}  // namespace safeops::glue
