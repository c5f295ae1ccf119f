#include "safeops/glue/onednn.h"

// Their headers need oneDNN's own. They are weak, for builds of Paddle without oneDNN.
#define SAFEOPS_IF_PRESENT __attribute__((weak, visibility("default")))
namespace phi {

class DenseTensor;

struct OneDNNContextThreadLocals {
  struct Body {
    SAFEOPS_IF_PRESENT DataLayout get_cur_paddle_data_layout();
  };
  SAFEOPS_IF_PRESENT static Body& fetch();
};

namespace funcs {
SAFEOPS_IF_PRESENT void TransDataLayoutFromOneDNN(DataLayout from, DataLayout to,
                                                  const DenseTensor& in, DenseTensor* out,
                                                  Place place, bool always_copy);
}

}  // namespace phi

namespace safeops::glue {

bool onednn_reorders_axes() {
  if (!phi::OneDNNContextThreadLocals::fetch) return false;
  const phi::DataLayout order =
      phi::OneDNNContextThreadLocals::fetch().get_cur_paddle_data_layout();
  return order == phi::DataLayout::NHWC || order == phi::DataLayout::NDHWC;
}

Tensor unblocked(const Tensor& tensor, const char* argument) {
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
