// Between Paddle's tensors and our views. Everything that touches the inside of a DenseTensor is
// here, so the rest of the glue needs only Paddle's lightest header.
#pragma once

// With this macro Paddle's headers pull in those of cuBLAS, cuDNN and more, which a machine with
// nvcc need not have. It changes no type that the glue uses, and only gpu.cc needs it.
#undef PADDLE_WITH_CUDA

#include "paddle/phi/api/include/tensor.h"
#include "safeops/ops/op.h"

namespace phi {
class DenseTensor;
class DeviceContext;
}  // namespace phi

namespace safeops::glue {

using paddle::Tensor;
using Tensors = std::vector<Tensor>;

DType from_paddle(phi::DataType dtype, const char* argument);
phi::DataType to_paddle(DType dtype);

inline bool has_gradients(DType dtype) { return dtype != DType::kBool && !is_integer(dtype); }

// Throws unless the tensor is dense (not sparse or distributed), is laid out as its strides say,
// and lies inside its storage. Stock as_strided, and slices on 2.6, hand out views that do not.
View view_of(const Tensor& tensor, const char* argument);

// The same for a tensor that is known to be row-major, whatever its strides say. Static graphs do
// not keep those up to date.
View row_major_view_of(const Tensor& tensor, const char* argument);

// Of a tensor that need not hold data.
Dims shape_of(const Tensor& tensor);

// False for a format that strides do not describe, such as oneDNN's blocks.
bool has_plain_layout(const Tensor& tensor);

// A handle on a kernel's argument, which Paddle keeps alive.
Tensor borrowed(const phi::DenseTensor& tensor);

// The stream and allocator that stock kernels use in this thread. Tensor::stream and paddle::empty
// take them from a process-wide cache, which misses the private ones of a Predictor.
const phi::DeviceContext& context_of(const phi::Place& place);

// Paddle's calls of CUDA go to the thread's current GPU, whatever device their tensors are on.
phi::Place current_gpu();
void select_gpu(int index);

// Waits for the stream of a GPU's context.
void wait_for(const phi::DeviceContext& context);

// An uninitialised dense tensor. On a GPU, `place` must be the current device. Its memory belongs
// to the stream of `context`, by default context_of(place), and so may be freed while that stream
// still uses it.
Tensor allocate(DType dtype, const Dims& shape, const phi::Place& place,
                const phi::DeviceContext* context = nullptr);

// Makes a kernel's output such a tensor, in the storage that it has if that will do.
void* allocate_output(const Tensor& output, DType dtype, const Dims& shape,
                      const phi::DeviceContext& context);

// Gives `alias` the storage, layout and in-place version of `tensor`.
void make_alias(const Tensor& alias, const Tensor& tensor);

// Moves a tensor into the storage of `copy`, where it has that tensor's offset and strides.
void take_storage(const Tensor& tensor, const Tensor& copy);

phi::Place place_of(const phi::DeviceContext& context);

// The same data and in-place version, with a layout and a hold on the storage that no other thread
// can change. It has no place in the autograd graph.
Tensor snapshot(const Tensor& tensor);

// A snapshot of a dense tensor with an in-place version of its own, so that autograd does not
// notice a write to it.
Tensor unwatched(const Tensor& tensor);
void set_inplace_version(const Tensor& tensor, uint32_t version);

// Turns a snapshot into a view. The layout's origin is the snapshot's first element, moved on by
// `shift` bytes.
void narrow_snapshot(const Tensor& snapshot, const Layout& layout, int64_t shift = 0);

// Gives a snapshot any dtype and layout, at a byte offset from the start of its storage.
void lay_out_snapshot(const Tensor& snapshot, DType dtype, const Layout& layout, int64_t offset);

// The capacity leaves out what an allocator has added to one of our results.
Placement placement_of(const Tensor& tensor);

// Which storage a tensor lies in, or null, and how many tensors hold that.
struct Storage {
  const void* identity;
  long holders;
};
Storage storage_of(const Tensor& tensor);

// Whether a dense tensor's storage is host memory from Paddle's allocator or ours, which nothing
// but its holders can see. That of a NumPy array, say, is not.
bool owns_host_memory(const Tensor& tensor);

// Paddle takes an array from DLPack to start at its first element, so one with a reversed axis
// seems to leave its storage. This gives such a tensor the storage that it really covers.
void mend_borrowed_storage(const Tensor& tensor);

// Where an op on this tensor runs. Pinned memory counts as the host's, as does an empty tensor
// without storage.
phi::Place compute_place(const Tensor& tensor);

bool is_pinned(const Tensor& tensor);

// Whether it is an ordinary tensor with storage on the CPU. This takes any tensor.
bool has_cpu_storage(const Tensor& tensor);

// Changes only the tag that says NCHW or NHWC.
void set_data_format(const Tensor& tensor, phi::DataLayout format);

// The rows of each image, as older models keep them: in a tensor's "level of detail". Empty if it
// has none.
std::vector<int64_t> rows_per_image(const Tensor& tensor);
void set_rows_per_image(const Tensor& tensor, const std::vector<int64_t>& rows);

// The sparse gradient that an embedding gives: row i of `values` is added to row `rows[i]`.
struct SparseRows {
  Tensor values;
  std::vector<int64_t> rows;
};
SparseRows sparse_rows_of(const Tensor& selected_rows);

// Stricter than View::is_dense: Paddle also looks at the strides of axes of size 1.
bool paddle_calls_contiguous(const Tensor& tensor);

// A quick test that never throws. True only for a tensor that view_of takes and finds dense, with
// exactly the row-major strides. False says nothing.
bool is_plainly_dense(const Tensor& tensor);

// Paddle's kernels ignore strides when FLAGS_use_stride_kernel is off, so they must get no view.
// Ours follow the strides either way.
bool paddle_reads_views();

// From Paddle 3.3 on, stock's arithmetic on a GPU reads a view where it lies, with unsigned
// strides. This turns FLAGS_use_stride_compute_kernel off, so that it makes a dense copy first, as
// it used to.
void prepare_paddle_for_reversed_views();

}  // namespace safeops::glue
