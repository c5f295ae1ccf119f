#include "safeops/glue/tensors.h"

#include <cstdlib>
#include <string_view>

#include "paddle/phi/api/include/api.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"
#include "paddle/phi/core/selected_rows.h"
#include "safeops/cpu/memory.h"

// Its header needs those of every back end. Only member functions are declared, so the linker
// checks everything that is assumed.
namespace phi {
class __attribute__((visibility("default"))) DeviceContextPool {
 public:
  static DeviceContextPool& Instance();
  DeviceContext* Get(const Place& place);
};
}  // namespace phi

namespace paddle_flags {
// Declared here because its header moves between versions. Weak, for builds that keep it elsewhere.
extern bool FLAGS_use_stride_kernel __attribute__((weak, visibility("default")));
}  // namespace paddle_flags

namespace safeops::glue {
namespace {

using phi::DataType;

// Paddle 2.6 has no float8.
template <class Enum, class = void>
constexpr Enum kFloat8[] = {Enum::UNDEFINED, Enum::UNDEFINED};
template <class Enum>
constexpr Enum kFloat8<Enum, std::void_t<decltype(Enum::FLOAT8_E5M2)>>[] = {Enum::FLOAT8_E4M3FN,
                                                                            Enum::FLOAT8_E5M2};

// In the order of DType.
constexpr DataType kPaddleTypes[] = {DataType::BOOL,       DataType::INT8,       DataType::UINT8,
                                     DataType::INT16,      DataType::UINT16,     DataType::INT32,
                                     DataType::UINT32,     DataType::INT64,      DataType::UINT64,
                                     kFloat8<DataType>[0], kFloat8<DataType>[1], DataType::FLOAT16,
                                     DataType::BFLOAT16,   DataType::FLOAT32,    DataType::FLOAT64,
                                     DataType::COMPLEX64,  DataType::COMPLEX128};
static_assert(std::size(kPaddleTypes) == std::size(kDTypeFacts));

// Never construct a DenseTensor here: on 2.6.2 the library's class is larger than its header says.
phi::DenseTensor& dense(const Tensor& tensor) {
  return *static_cast<phi::DenseTensor*>(tensor.impl().get());
}

// Members for which Paddle's headers have no accessor on every version.
struct Inside : phi::DenseTensor {
  static const auto& holder(const phi::DenseTensor& tensor) { return tensor.*&Inside::holder_; }

  static void start_own_version(phi::DenseTensor& tensor) {
    tensor.*& Inside::inplace_version_counter_ = std::make_shared<InplaceVersion>();
  }
};

Dims to_dims(const phi::DDim& dims) { return {dims.Get(), dims.Get() + greater(dims.size(), 0)}; }

void set_layout(const Tensor& tensor, DataType dtype, const Layout& layout, size_t byte_offset) {
  // In place, because set_meta recomputes the strides and costs a tenth of a small op.
  auto& meta = const_cast<phi::DenseTensorMeta&>(dense(tensor).meta());
  meta.dtype = dtype;
  meta.dims = phi::DDim(layout.shape.begin(), layout.rank());
  // Strides that cannot matter are kept. Paddle's ops copy a tensor unless those too are row-major,
  // and `y[:, 0] = f(y[:, 0])` has a gradient only because f has saved such a copy.
  meta.strides = layout.shape.contains(0) ? phi::DenseTensorMeta::calc_strides(meta.dims)
                                          : phi::DDim(layout.strides.begin(), layout.rank());
  meta.offset = byte_offset;
}

// Large host results come from plain malloc, as NumPy's do. Paddle's allocator asks for aligned
// memory, for which glibc often cannot reuse a freed block, and fresh pages cost more than a
// kernel.
class LargeAllocator final : public phi::Allocator {
 public:
  static constexpr int64_t kLeastBytes = 1 << 20;

  AllocationPtr Allocate(size_t bytes) override {
    const bool is_fresh = bytes >= kAlwaysFreshBytes;
    const size_t alignment = is_fresh ? cpu::kHugePageBytes : 64;
    const size_t room = bytes + (is_fresh ? 2 : 1) * alignment;
    char* const block = static_cast<char*>(std::malloc(room));
    if (!block) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
    cpu::prefer_huge_pages(block, static_cast<int64_t>(room));
    char* const start = block + (-reinterpret_cast<uintptr_t>(block) & (alignment - 1));
    return {new phi::Allocation(start, bytes, phi::CPUPlace()), [block](phi::Allocation* part) {
              delete part;
              std::free(block);
            }};
  }

 private:
  // From this size on, malloc maps fresh pages every time. The small ones at the two ends of a
  // block take as long to fault in as ten huge ones, so it gets room to lie on huge pages alone.
  static constexpr size_t kAlwaysFreshBytes = 32 << 20;
};

// A new tensor, which shares the storage and in-place version of a blank. Slicing is the cheapest
// way to have Paddle construct a DenseTensor. The blank is never freed, since its allocator may be
// gone by the time that static objects are destroyed.
Tensor new_tensor() {
  static const Tensor& blank =
      *new Tensor(paddle::experimental::empty({2}, DataType::UINT8, phi::CPUPlace()));
  return blank.slice(0, 1);
}

void allocate_from(const phi::DeviceContext& context, phi::DenseTensor& tensor, DataType dtype,
                   int64_t bytes) {
  try {
    context.phi::DeviceContext::Alloc(&tensor, dtype, bytes);
  } catch (const std::exception& error) {
    // The allocator's exception class is not in the public headers of every version.
    if (std::string_view(error.what()).find("ResourceExhausted") == std::string_view::npos) throw;
    fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
  }
}

int64_t bytes_to_allocate(DType dtype, const Dims& shape) {
  const int64_t bytes = byte_count(element_count(shape), width_of(dtype));
  // Allocators round sizes up, which would wrap near the top of the range.
  if (bytes >= int64_t{1} << 56) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
  return bytes;
}

View checked_view(const Tensor& tensor, const char* argument, bool has_strides) {
  require(tensor.defined(), argument, " must hold data, got an uninitialised tensor");
  if (!tensor.is_dense_tensor()) {
    fail(ErrorKind::kType, argument, " must be a dense tensor, got a sparse or distributed one");
  }
  const phi::DenseTensor& source = dense(tensor);
  const phi::DenseTensorMeta& meta = source.meta();
  View view{nullptr, from_paddle(meta.dtype, argument), to_dims(meta.dims), to_dims(meta.strides)};
  if (view.empty()) return View::dense(nullptr, view.dtype, view.shape);
  require(source.initialized(), argument, " must hold data, got an uninitialised tensor");

  require(has_plain_layout(tensor), argument, " must have a plain strided layout, got layout ",
          static_cast<int>(meta.layout));

  if (!has_strides || view.strides.size() != view.rank()) {
    view.strides = Layout::dense(view.shape).strides;
  }
  element_count(view.shape);
  const auto offset = static_cast<int64_t>(meta.offset);
  const auto capacity = static_cast<int64_t>(source.capacity());
  const int64_t width = view.width();
  require(offset >= 0 && Layout{view.shape, view.strides, offset / width}.fits_in(
                             (capacity - offset % width) / width),
          argument, " must lie inside its storage of ", capacity, " bytes, got shape ", view.shape,
          ", strides ", view.strides, " and byte offset ", offset);
  for (int axis = 0; axis < view.rank(); ++axis) {
    // Any value is legal on an axis of size 1, even one that would overflow in bytes.
    int64_t& stride = view.strides[axis];
    if (view.shape[axis] == 1 && (stride > capacity || stride < -capacity)) stride = 1;
  }
  view.data = static_cast<char*>(const_cast<void*>(source.data()));
  return view;
}

}  // namespace

DType from_paddle(DataType dtype, const char* argument) {
  const auto found = std::find(std::begin(kPaddleTypes), std::end(kPaddleTypes), dtype);
  if (found == std::end(kPaddleTypes) || dtype == DataType::UNDEFINED) {
    fail(ErrorKind::kType, argument, " must have a numeric dtype or bool, got ",
         phi::DataTypeToString(dtype));
  }
  return static_cast<DType>(found - kPaddleTypes);
}

DataType to_paddle(DType dtype) { return kPaddleTypes[static_cast<int>(dtype)]; }

View view_of(const Tensor& tensor, const char* argument) {
  return checked_view(tensor, argument, paddle_reads_views());
}

View row_major_view_of(const Tensor& tensor, const char* argument) {
  return checked_view(tensor, argument, false);
}

Dims shape_of(const Tensor& tensor) { return to_dims(dense(tensor).dims()); }

bool has_plain_layout(const Tensor& tensor) {
  using L = phi::DataLayout;
  const L layout = dense(tensor).meta().layout;
  return layout == L::NCHW || layout == L::NHWC || layout == L::NCDHW || layout == L::NDHWC ||
         layout == L::STRIDED || layout == L::UNDEFINED;
}

Tensor borrowed(const phi::DenseTensor& tensor) {
  using Pointer = std::shared_ptr<phi::TensorBase>;
  return Tensor(Pointer(Pointer(), const_cast<phi::DenseTensor*>(&tensor)));
}

phi::Place place_of(const phi::DeviceContext& context) { return context.GetPlace(); }

const phi::DeviceContext& context_of(const phi::Place& place) {
  return *phi::DeviceContextPool::Instance().Get(place);
}

Tensor allocate(DType dtype, const Dims& shape, const phi::Place& place,
                const phi::DeviceContext* context) {
  // Never no bytes, since before 3.1 Paddle takes a tensor without storage for a missing one.
  // Nor more than were asked for, which as_strided would show.
  const int64_t bytes = greater<int64_t>(bytes_to_allocate(dtype, shape), 1);
  const Tensor tensor = new_tensor();
  dense(tensor).clear();
  Inside::start_own_version(dense(tensor));
  if (bytes >= LargeAllocator::kLeastBytes && place.GetType() == phi::AllocationType::CPU) {
    LargeAllocator allocator;
    dense(tensor).AllocateFrom(&allocator, DataType::UINT8, bytes);
  } else {
    allocate_from(context ? *context : context_of(place), dense(tensor), DataType::UINT8, bytes);
  }
  set_layout(tensor, to_paddle(dtype), Layout::dense(shape), 0);
  return tensor;
}

void* allocate_output(const Tensor& output, DType dtype, const Dims& shape,
                      const phi::DeviceContext& context) {
  const int64_t bytes = bytes_to_allocate(dtype, shape);
  phi::DenseTensor& tensor = dense(output);
  if (tensor.meta().offset != 0) tensor.clear();  // which would not be aligned
  set_layout(output, to_paddle(dtype), Layout::dense(shape), 0);
  allocate_from(context, tensor, to_paddle(dtype), bytes);
  return bytes > 0 ? tensor.data() : nullptr;
}

void make_alias(const Tensor& alias, const Tensor& tensor) { dense(alias) = dense(tensor); }

Tensor snapshot(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_dense_tensor()) return tensor;
  const Tensor alias = new_tensor();
  make_alias(alias, tensor);
  return alias;
}

Placement placement_of(const Tensor& tensor) {
  const phi::DenseTensor& source = dense(tensor);
  return {static_cast<int64_t>(source.meta().offset),
          source.initialized() ? static_cast<int64_t>(source.capacity()) : 0};
}

void narrow_snapshot(const Tensor& snapshot, const Layout& layout, int64_t shift) {
  const phi::DenseTensorMeta& meta = dense(snapshot).meta();
  set_layout(snapshot, meta.dtype, layout,
             meta.offset + layout.offset * phi::SizeOf(meta.dtype) + shift);
}

Storage storage_of(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_dense_tensor()) return {nullptr, 0};
  const auto& holder = Inside::holder(dense(tensor));
  return {holder.get(), holder.use_count()};
}

phi::Place compute_place(const Tensor& tensor) {
  if (!storage_of(tensor).identity) return phi::CPUPlace();
  const phi::Place& place = dense(tensor).place();
  return place.GetType() == phi::AllocationType::GPUPINNED ? phi::CPUPlace() : place;
}

void set_data_format(const Tensor& tensor, phi::DataLayout format) {
  const_cast<phi::DenseTensorMeta&>(dense(tensor).meta()).layout = format;
}

std::vector<int64_t> rows_per_image(const Tensor& tensor) {
  const auto& levels = dense(tensor).lod();
  std::vector<int64_t> rows;
  for (size_t i = 1; !levels.empty() && i < levels.back().size(); ++i) {
    rows.push_back(static_cast<int64_t>(levels.back()[i] - levels.back()[i - 1]));
  }
  return rows;
}

void set_rows_per_image(const Tensor& tensor, const std::vector<int64_t>& rows) {
  std::vector<size_t> bounds{0};
  for (const int64_t count : rows) bounds.push_back(bounds.back() + count);
  const_cast<std::vector<std::vector<size_t>>&>(dense(tensor).lod()) = {bounds};
}

SparseRows sparse_rows_of(const Tensor& selected_rows) {
  const auto& sparse = *static_cast<const phi::SelectedRows*>(selected_rows.impl().get());
  const Tensor values = new_tensor();
  dense(values) = sparse.value();
  return {values, sparse.rows()};
}

bool paddle_calls_contiguous(const Tensor& tensor) { return dense(tensor).meta().is_contiguous(); }

bool paddle_reads_views() {
  const bool* flag = &paddle_flags::FLAGS_use_stride_kernel;
  return flag == nullptr || *flag;
}

}  // namespace safeops::glue
