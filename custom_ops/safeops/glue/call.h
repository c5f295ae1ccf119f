#pragma once

#include <memory>
#include <vector>

#include "safeops/cpu/device.h"
#include "safeops/cpu/memory.h"
#include "safeops/glue/tensors.h"

namespace safeops::glue {

using Tensors = std::vector<Tensor>;

// One run of one op, on the device of its first input, with Paddle's memory.
class Call final : private Memory {
 public:
  explicit Call(const Tensor& first, const char* argument = "x");

  Device& device() { return gpu_ ? *gpu_ : cpu_; }
  const View& first() const { return first_; }

  // Throws if the tensor is on another device than the first.
  View input(const Tensor& tensor, const char* argument) const;

  // Likewise, but a tensor on the host is copied to the GPU. A DataLoader leaves its batches there.
  View input_or_upload(const Tensor& tensor, const char* argument);

  Tensors take_results() { return std::move(results_); }

 private:
  void* scratch(int64_t bytes) override;
  void* result(DType dtype, const Dims& shape, int64_t bytes) override;

  View first_;
  const char* first_argument_;
  phi::Place place_;
  cpu::CpuDevice cpu_{*this};
  std::unique_ptr<Device> gpu_;
  cpu::ScratchArena host_scratch_;
  Tensors gpu_scratch_, results_;
};

// Runs op(device, view of x, arguments...) and returns its results.
template <class Op, class... Arguments>
Tensors run(Op op, const Tensor& x, const Arguments&... arguments) {
  Call call(x);
  op(call.device(), call.first(), arguments...);
  return call.take_results();
}

// Likewise for op(device, view of first, view of second, arguments...).
template <class Op, class... Arguments>
Tensors run_on_pair(Op op, const Tensor& first, const char* first_name, const Tensor& second,
                    const char* second_name, const Arguments&... arguments) {
  Call call(first, first_name);
  op(call.device(), call.first(), call.input(second, second_name), arguments...);
  return call.take_results();
}

// The tensor if it is dense, else a dense copy. Paddle's own method where there is one, from 3.0
// on.
Tensor contiguous(Tensor tensor);

// The entries of an integer tensor on any device, of which there may be up to kMaxRank.
Dims read_integers(const Tensor& tensor, const char* argument);

}  // namespace safeops::glue
