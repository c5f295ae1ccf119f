#include "safeops/glue/onednn.h"

// Their headers need oneDNN's own. They are weak, for builds of Paddle without oneDNN.
#define SAFEOPS_IF_PRESENT __attribute__((weak, visibility("default")))
namespace phi {

class DenseTensor;

struct OneDNNContextThreadLocals {
  struct Body {
    SAFEOPS_IF_PRESENT DataLayout get_cur_paddle_data_layout();
    SAFEOPS_IF_PRESENT void set_cur_paddle_data_layout(DataLayout order);
  };
  SAFEOPS_IF_PRESENT static Body& fetch();
};

namespace funcs {
SAFEOPS_IF_PRESENT void TransDataLayoutFromOneDNN(DataLayout from, DataLayout to,
                                                  const DenseTensor& in, DenseTensor* out,
                                                  Place place, bool always_copy);
}

}  // namespace phi

// From the C interface of oneDNN 3.
extern "C" {
SAFEOPS_IF_PRESENT const int* dnnl_version();  // which starts with the major version
SAFEOPS_IF_PRESENT int dnnl_memory_desc_query(const void* descriptor, int what, void* answer);
}

// DenseTensor::mem_desc, whose result refers to a handle that starts with oneDNN's pointer.
SAFEOPS_IF_PRESENT const void* const* onednn_descriptor_of(
    void* tensor, void* unused = nullptr) asm("_ZNK3phi11DenseTensor8mem_descEv");

namespace safeops::glue {
namespace {

enum Query { kStrides = 14, kRank = 256, kShape, kOffset = 259, kFormat = 262, kInnerBlocks };
constexpr int kStridedFormat = 2;

bool can_read_descriptors() {
#ifdef __x86_64__
  if (!onednn_descriptor_of || !dnnl_version || !dnnl_memory_desc_query || *dnnl_version() != 3) {
    return false;
  }
  // The name of a function does not say how it returns. If by value, it takes its first argument
  // for the place of the result, and gives that back. So these two are never used or freed.
  const auto spare = [] {
    return (new Tensor(allocate(DType::kUInt8, {1}, phi::CPUPlace())))->impl().get();
  };
  void* const first = spare();
  return onednn_descriptor_of(first, spare()) != first;
#else
  return false;
#endif
}

}  // namespace

bool is_row_major(const Tensor& tensor) {
  static const bool can_read = can_read_descriptors();
  const Dims shape = shape_of(tensor);
  if (!can_read || !tensor.initialized() || (shape.size() >= 3 && onednn_reorders_axes())) {
    return false;
  }
  const void* const descriptor = *onednn_descriptor_of(tensor.impl().get());
  const auto answers = [&](Query what, auto expected) {
    decltype(expected) answer;
    return dnnl_memory_desc_query(descriptor, what, &answer) == 0 && answer == expected;
  };
  const int64_t *sizes, *strides;
  if (!descriptor || !answers(kRank, shape.size()) || !answers(kFormat, kStridedFormat) ||
      !answers(kInnerBlocks, 0) || !answers(kOffset, int64_t{0}) ||
      dnnl_memory_desc_query(descriptor, kShape, &sizes) != 0 ||
      dnnl_memory_desc_query(descriptor, kStrides, &strides) != 0) {
    return false;
  }
  return std::equal(shape.begin(), shape.end(), sizes) &&
         Layout{shape, {strides, strides + shape.size()}}.is_dense();
}

bool onednn_reorders_axes() {
  if (!phi::OneDNNContextThreadLocals::fetch) return false;
  const phi::DataLayout order =
      phi::OneDNNContextThreadLocals::fetch().get_cur_paddle_data_layout();
  return order == phi::DataLayout::NHWC || order == phi::DataLayout::NDHWC;
}

void keep_order_of_axes() {
  if (!onednn_reorders_axes()) return;
  phi::OneDNNContextThreadLocals::fetch().set_cur_paddle_data_layout(phi::DataLayout::NCHW);
}

Tensor unblocked(const Tensor& tensor, const char* argument) {
  if (is_row_major(tensor)) {
    const Tensor alias = snapshot(tensor);
    narrow_snapshot(alias, Layout::dense(shape_of(tensor)));
    set_data_format(alias, phi::DataLayout::NCHW);
    return alias;
  }
  require(phi::funcs::TransDataLayoutFromOneDNN && phi::OneDNNContextThreadLocals::fetch, argument,
          " has oneDNN's layout, which this Paddle gives no way to convert");
  const phi::Place host = phi::CPUPlace();
  const std::vector<int64_t> shape = tensor.shape();
  const Tensor plain =
      allocate(from_paddle(tensor.dtype(), argument), {shape.begin(), shape.end()}, host);
  if (tensor.numel() == 0) return plain;
  // oneDNN lists channels second even in an NHWC model, whose order this restores.
  const phi::DataLayout order =
      phi::OneDNNContextThreadLocals::fetch().get_cur_paddle_data_layout();
  phi::funcs::TransDataLayoutFromOneDNN(
      phi::DataLayout::ONEDNN, order, *reinterpret_cast<phi::DenseTensor*>(tensor.impl().get()),
      reinterpret_cast<phi::DenseTensor*>(plain.impl().get()), host, true);
  // It may have changed the shape, and does not then mend the strides.
  const std::vector<int64_t> ordered = plain.shape();
  narrow_snapshot(plain, Layout::dense({ordered.begin(), ordered.end()}));
  set_data_format(plain, phi::DataLayout::NCHW);
  return plain;
}

}  // namespace safeops::glue
