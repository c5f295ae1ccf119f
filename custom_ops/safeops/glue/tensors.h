// Between Paddle's tensors and core's views.
#pragma once

// With this macro Paddle's headers pull in those of cuBLAS, cuDNN and more, which a machine with
// nvcc need not have. It changes no type that the glue uses, and only gpu.cc needs it.
#undef PADDLE_WITH_CUDA

#include "paddle/phi/api/include/tensor.h"
#include "safeops/tensor/view.h"

namespace phi {
class DeviceContext;
}

namespace safeops::glue {

using paddle::Tensor;

DType from_paddle(phi::DataType dtype, const char* argument);
phi::DataType to_paddle(DType dtype);

// Throws unless the tensor is dense (not sparse or distributed) and lies inside its storage.
// Stock as_strided, and slices on 2.6, hand out views that do not.
View view_of(const Tensor& tensor, const char* argument);

// The stream and allocator that stock kernels use in this thread. Tensor::stream and paddle::empty
// take them from a process-wide cache, which misses the private ones of a Predictor.
const phi::DeviceContext& context_of(const phi::Place& place);

// An uninitialised dense tensor. On a GPU, `place` must be the current device.
Tensor allocate(DType dtype, const Dims& shape, int64_t bytes, const phi::Place& place);

// A tensor that shares storage and the in-place version with `base`. The layout's origin is the
// first element of `base`, moved by `shift` bytes.
Tensor make_view(const Tensor& base, const Layout& layout, int64_t shift = 0);

// The same data, with a layout and a hold on the storage that no other thread can change.
Tensor snapshot(const Tensor& tensor);

// Where a dense tensor starts in its storage, and how large that is, in bytes.
struct Placement {
  int64_t offset, capacity;
};
Placement placement_of(const Tensor& tensor);

// Stricter than View::is_dense: Paddle also looks at the strides of axes of size 1.
bool paddle_calls_contiguous(const Tensor& tensor);

// Paddle's kernels ignore strides when FLAGS_use_stride_kernel is off.
bool paddle_reads_views();

}  // namespace safeops::glue
