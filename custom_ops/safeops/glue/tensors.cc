#include "safeops/glue/tensors.h"

#include <array>
#include <cstdlib>
#include <string_view>
#include <typeinfo>

#include "paddle/phi/api/include/api.h"
#include "paddle/phi/common/memory_utils.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"
#include "paddle/phi/core/selected_rows.h"
#include "safeops/cpu/memory.h"
#include "safeops/glue/gpu.h"

// Its header needs those of every back end. Only member functions are declared, so the linker
// checks everything that is assumed.
namespace phi {
class __attribute__((visibility("default"))) DeviceContextPool {
 public:
  static DeviceContextPool& Instance();
  DeviceContext* Get(const Place& place);
};

// Weak, since only builds for GPUs have them.
namespace backends::gpu {
__attribute__((weak, visibility("default"))) int GetCurrentDeviceId();
__attribute__((weak, visibility("default"))) void SetDeviceId(int index);
}  // namespace backends::gpu
}  // namespace phi

namespace paddle::experimental {
// Gives a tensor without a DenseTensor a blank one. Its header is not shipped.
__attribute__((weak, visibility("default"))) phi::DenseTensor* SetKernelOutput(Tensor* tensor);
}  // namespace paddle::experimental

namespace paddle_flags {
// Declared here because their header moves between versions. Weak, for builds that lack them.
extern bool FLAGS_use_stride_kernel __attribute__((weak, visibility("default")));
extern bool FLAGS_use_stride_compute_kernel __attribute__((weak, visibility("default")));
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

// The other way round, with -1 for a type that the ops do not take.
constexpr auto kOurTypes = [] {
  std::array<int8_t, static_cast<size_t>(DataType::NUM_DATA_TYPES)> table{};
  for (int8_t& entry : table) entry = -1;
  for (size_t i = 0; i < std::size(kPaddleTypes); ++i) {
    if (kPaddleTypes[i] == DataType::UNDEFINED) continue;
    table[static_cast<size_t>(kPaddleTypes[i])] = static_cast<int8_t>(i);
  }
  return table;
}();

// Never construct a DenseTensor here: on 2.6.2 the library's class is larger than its header says.
phi::DenseTensor& dense(const Tensor& tensor) {
  return *static_cast<phi::DenseTensor*>(tensor.impl().get());
}

// Members for which Paddle's headers have no accessor on every version.
struct Inside : phi::DenseTensor {
  static auto& holder(phi::DenseTensor& tensor) { return tensor.*&Inside::holder_; }

  static void start_new_version(phi::DenseTensor& tensor) {
    tensor.*& Inside::inplace_version_counter_ = std::make_shared<InplaceVersion>();
  }

  static void set_version(phi::DenseTensor& tensor, uint32_t version) {
    static_assert(sizeof(InplaceVersion) == sizeof version);  // which has no setter
    std::memcpy(static_cast<void*>((tensor.*&Inside::inplace_version_counter_).get()), &version,
                sizeof version);
  }
};

Dims to_dims(const phi::DDim& dims) { return {dims.Get(), dims.Get() + max_of(dims.size(), 0)}; }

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

// Host results come from plain malloc, as NumPy's do. Paddle's allocator asks for page-aligned
// memory, which glibc is slow to find for a small block. For a large one it often cannot reuse what
// was freed, and fresh pages cost more than a kernel.
class HostBlock final : public phi::Allocation {
 public:
  explicit HostBlock(size_t bytes) : Allocation(nullptr, bytes, phi::CPUPlace()) {
    const bool is_fresh = bytes >= kAlwaysFreshBytes;
    const size_t alignment = is_fresh ? cpu::kHugePageBytes : 64;
    const size_t room = bytes + (is_fresh ? 2 : 1) * alignment;
    block_ = static_cast<char*>(std::malloc(room));
    if (!block_) fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
    cpu::prefer_huge_pages(block_, static_cast<int64_t>(room));
    ptr_ = block_ + (-reinterpret_cast<uintptr_t>(block_) & (alignment - 1));
  }

  ~HostBlock() override { std::free(block_); }

 private:
  // From this size on, malloc maps fresh pages every time. The small ones at the two ends of a
  // block take as long to fault in as ten huge ones, so it gets room to lie on huge pages alone.
  static constexpr size_t kAlwaysFreshBytes = 32 << 20;

  char* block_;
};

bool is_host(const phi::Place& place) { return place.GetType() == phi::AllocationType::CPU; }

// Allocated by Paddle. Never freed, since its allocator may be gone by the time that static objects
// are destroyed.
const Tensor& stock_tensor() {
  static const Tensor& tensor =
      *new Tensor(paddle::experimental::empty({2}, DataType::UINT8, phi::CPUPlace()));
  return tensor;
}

// A tensor without storage, and with an in-place version of its own.
Tensor new_tensor() {
  Tensor tensor;
  if (paddle::experimental::SetKernelOutput) {
    paddle::experimental::SetKernelOutput(&tensor);
  } else {
    tensor = stock_tensor().slice(0, 1);  // which constructs two
    dense(tensor).clear();
    Inside::start_new_version(dense(tensor));
  }
  return tensor;
}

template <class Allocate>
auto from_paddles_allocator(int64_t bytes, const Allocate& allocate) {
  try {
    return allocate();
  } catch (const std::exception& error) {
    // The allocator's exception class is not in the public headers of every version.
    if (std::string_view(error.what()).find("ResourceExhausted") == std::string_view::npos) throw;
    fail(ErrorKind::kMemory, "cannot allocate ", bytes, " bytes");
  }
}

// The deleter of a block on a GPU, which remembers its size before Paddle rounded that up. A class
// around the block would hide it from Paddle's own record of the streams that use it.
struct ExactSize {
  std::shared_ptr<phi::Allocation> block;
  int64_t bytes;

  void operator()(phi::Allocation*) { block.reset(); }
};

// The context's own allocator will not do: under stream_guard, that of Paddle 2.6 goes on serving
// the default stream.
std::shared_ptr<phi::Allocation> gpu_block(const phi::DeviceContext& context, int64_t bytes) {
  const std::shared_ptr<phi::Allocation> block = from_paddles_allocator(bytes, [&] {
    return phi::memory_utils::AllocShared(context.GetPlace(), bytes,
                                          phi::Stream(stream_id(context)));
  });
  return {block.get(), ExactSize{block, bytes}};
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
  const phi::DenseTensorMeta& meta = dense(tensor).meta();
  View view{nullptr, from_paddle(meta.dtype, argument), to_dims(meta.dims), to_dims(meta.strides)};
  if (view.empty()) return View::dense(nullptr, view.dtype, view.shape);
  const phi::Allocation* const storage = Inside::holder(dense(tensor)).get();
  require(storage && storage->ptr(), argument, " must hold data, got an uninitialised tensor");

  require(has_plain_layout(tensor), argument, " must have a plain strided layout, got layout ",
          static_cast<int>(meta.layout));

  if (!has_strides || view.strides.size() != view.rank()) {
    view.strides = Layout::dense(view.shape).strides;
  }
  element_count(view.shape);
  const auto offset = static_cast<int64_t>(meta.offset);
  const auto capacity = static_cast<int64_t>(storage->size());
  const int shift = __builtin_ctz(view.width());  // since divisions would be most of the cost
  const int64_t first = offset >> shift, misalignment = offset & (view.width() - 1);
  require(offset >= 0 &&
              Layout{view.shape, view.strides, first}.fits_in((capacity - misalignment) >> shift),
          argument, " must lie inside its storage of ", capacity, " bytes, got shape ", view.shape,
          ", strides ", view.strides, " and byte offset ", offset);
  for (int axis = 0; axis < view.rank(); ++axis) {
    // Any value is legal on an axis of size 1, even one that would overflow in bytes.
    int64_t& stride = view.strides[axis];
    if (view.shape[axis] == 1 && (stride > capacity || stride < -capacity)) stride = 1;
  }
  view.data = static_cast<char*>(storage->ptr()) + offset;
  return view;
}

}  // namespace

DType from_paddle(DataType dtype, const char* argument) {
  const auto number = static_cast<size_t>(dtype);
  if (number >= kOurTypes.size() || kOurTypes[number] < 0) {
    fail(ErrorKind::kType, argument, " must have a numeric dtype or bool, got ",
         phi::DataTypeToString(dtype));
  }
  return static_cast<DType>(kOurTypes[number]);
}

DataType to_paddle(DType dtype) { return kPaddleTypes[static_cast<int>(dtype)]; }

View view_of(const Tensor& tensor, const char* argument) {
  return checked_view(tensor, argument, true);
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

phi::Place current_gpu() { return phi::GPUPlace(phi::backends::gpu::GetCurrentDeviceId()); }

void select_gpu(int index) { phi::backends::gpu::SetDeviceId(index); }

void wait_for(const phi::DeviceContext& context) { context.Wait(); }

Tensor allocate(DType dtype, const Dims& shape, const phi::Place& place,
                const phi::DeviceContext* context) {
  // Never no bytes, since before 3.1 Paddle takes a tensor without storage for a missing one.
  // Nor more than were asked for, which as_strided would show.
  const int64_t bytes = max_of<int64_t>(bytes_to_allocate(dtype, shape), 1);
  Tensor tensor = new_tensor();
  if (is_host(place)) {
    Inside::holder(dense(tensor)) = std::make_shared<HostBlock>(bytes);
  } else {
    Inside::holder(dense(tensor)) = gpu_block(context ? *context : context_of(place), bytes);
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
  auto& storage = Inside::holder(tensor);
  if (bytes == 0 || !is_host(context.GetPlace())) {
    from_paddles_allocator(
        bytes, [&] { context.phi::DeviceContext::Alloc(&tensor, to_paddle(dtype), bytes); });
  } else if (!storage || !is_host(storage->place()) || !storage->ptr() ||
             storage->size() < static_cast<size_t>(bytes)) {
    storage.reset();  // first, so that malloc can reuse it
    storage = std::make_shared<HostBlock>(bytes);
  }
  return bytes > 0 ? storage->ptr() : nullptr;
}

void make_alias(const Tensor& alias, const Tensor& tensor) { dense(alias) = dense(tensor); }

void take_storage(const Tensor& tensor, const Tensor& copy) {
  const phi::DenseTensorMeta& meta = dense(copy).meta();
  Inside::holder(dense(tensor)) = Inside::holder(dense(copy));
  set_layout(tensor, tensor.dtype(), {shape_of(tensor), to_dims(meta.strides)}, meta.offset);
}

Tensor snapshot(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_dense_tensor()) return tensor;
  Tensor alias = new_tensor();
  make_alias(alias, tensor);
  return alias;
}

Tensor unwatched(const Tensor& tensor) {
  view_of(tensor, "x");  // refuses any other kind
  Tensor alias = snapshot(tensor);
  Inside::start_new_version(dense(alias));
  return alias;
}

void set_inplace_version(const Tensor& tensor, uint32_t version) {
  view_of(tensor, "x");  // refuses any other kind
  Inside::set_version(dense(tensor), version);
}

Placement placement_of(const Tensor& tensor) {
  const auto& storage = Inside::holder(dense(tensor));
  const phi::DenseTensorMeta& meta = dense(tensor).meta();
  const auto offset = static_cast<int64_t>(meta.offset);
  if (!storage || !storage->ptr()) return {offset, 0};
  const auto size = static_cast<int64_t>(storage->size());
  const auto* const exact =
      is_host(storage->place()) ? nullptr : std::get_deleter<ExactSize>(storage);
  if (!exact) return {offset, size};
  // Stock may have reused the block for a larger tensor.
  const Layout stored{to_dims(meta.dims), to_dims(meta.strides)};
  const auto width = static_cast<int64_t>(phi::SizeOf(meta.dtype));
  const bool fits =
      stored.shape.size() == stored.strides.size() &&
      Layout{stored.shape, stored.strides, offset / width}.fits_in(exact->bytes / width);
  return {offset, fits ? exact->bytes : size};
}

void narrow_snapshot(const Tensor& snapshot, const Layout& layout, int64_t shift) {
  const phi::DenseTensorMeta& meta = dense(snapshot).meta();
  set_layout(snapshot, meta.dtype, layout,
             meta.offset + layout.offset * phi::SizeOf(meta.dtype) + shift);
}

void lay_out_snapshot(const Tensor& snapshot, DType dtype, const Layout& layout, int64_t offset) {
  set_layout(snapshot, to_paddle(dtype), layout, offset);
}

Storage storage_of(const Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_dense_tensor()) return {nullptr, 0};
  const auto& holder = Inside::holder(dense(tensor));
  return {holder.get(), holder.use_count()};
}

bool owns_host_memory(const Tensor& tensor) {
  const phi::Allocation* const storage = Inside::holder(dense(tensor)).get();
  if (!storage || !is_host(storage->place())) return false;
  // Borrowed memory comes in the base class, or in a class of the lender's.
  static const phi::Allocation& stock = *Inside::holder(dense(stock_tensor()));
  return typeid(*storage) == typeid(HostBlock) ||
         (typeid(*storage) == typeid(stock) && typeid(stock) != typeid(phi::Allocation));
}

void mend_borrowed_storage(const Tensor& tensor) {
  if (!storage_of(tensor).identity) return;
  auto& storage = Inside::holder(dense(tensor));
  const phi::DenseTensorMeta& meta = dense(tensor).meta();
  if (typeid(*storage) != typeid(phi::Allocation) || meta.offset != 0) return;
  const Layout layout{to_dims(meta.dims), to_dims(meta.strides)};
  if (layout.shape.contains(0) || layout.strides.size() != layout.rank()) return;
  const Extent extent = layout.extent();
  const auto width = static_cast<int64_t>(phi::SizeOf(meta.dtype));
  // The size that Paddle computes for it, which tells it from a bad result of as_strided.
  const int64_t signed_size = (extent.lowest + extent.highest + 1) * width;
  if (extent.lowest >= 0 || static_cast<int64_t>(storage->size()) != signed_size) return;

  struct Borrowed final : phi::Allocation {
    using Allocation::Allocation;
    std::shared_ptr<phi::Allocation> lender;
  };
  const auto mended =
      std::make_shared<Borrowed>(static_cast<char*>(storage->ptr()) + extent.lowest * width,
                                 (extent.highest - extent.lowest + 1) * width, storage->place());
  mended->lender = std::exchange(storage, mended);
  set_layout(tensor, meta.dtype, layout, -extent.lowest * width);
}

phi::Place compute_place(const Tensor& tensor) {
  if (!storage_of(tensor).identity) return phi::CPUPlace();
  const phi::Place& place = Inside::holder(dense(tensor))->place();
  return place.GetType() == phi::AllocationType::GPUPINNED ? phi::CPUPlace() : place;
}

bool has_cpu_storage(const Tensor& tensor) {
  if (!tensor.impl() || !tensor.is_dense_tensor()) return false;
  const phi::Allocation* const storage = Inside::holder(dense(tensor)).get();
  return storage && storage->ptr() && is_host(storage->place());
}

bool is_pinned(const Tensor& tensor) {
  return storage_of(tensor).identity &&
         Inside::holder(dense(tensor))->place().GetType() == phi::AllocationType::GPUPINNED;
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

bool is_plainly_dense(const Tensor& tensor) {
  if (!tensor.impl() || !tensor.is_dense_tensor()) return false;
  const phi::DenseTensorMeta& meta = dense(tensor).meta();
  const phi::Allocation* const storage = Inside::holder(dense(tensor)).get();
  const auto number = static_cast<size_t>(meta.dtype);
  const int rank = meta.dims.size();
  if (!storage || !storage->ptr() || meta.offset > storage->size() || !has_plain_layout(tensor) ||
      number >= kOurTypes.size() || kOurTypes[number] < 0 || rank != meta.strides.size()) {
    return false;
  }
  int64_t count = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    const int64_t size = meta.dims.Get()[axis];
    if (size <= 0 || meta.strides.Get()[axis] != count) return false;
    if (__builtin_mul_overflow(count, size, &count)) return false;
  }
  const int shift = __builtin_ctz(width_of(static_cast<DType>(kOurTypes[number])));
  return static_cast<size_t>(count) <= (storage->size() - meta.offset) >> shift;
}

bool paddle_reads_views() {
  const bool* flag = &paddle_flags::FLAGS_use_stride_kernel;
  return flag == nullptr || *flag;
}

void prepare_paddle_for_reversed_views() {
  if (bool* const flag = &paddle_flags::FLAGS_use_stride_compute_kernel) *flag = false;
}

}  // namespace safeops::glue
