// frames(signal, window, hop)[f, i] = signal[f * hop + i] * window[i]
#include "paddle/extension.h"
#include "safeops/contiguous.h"
#include "safeops/offsets.h"

using Offsets = safeops::OffsetCalculator<uint64_t>;

void launch_frames(const float* signal, const Offsets& samples, const float* window,
                   const Offsets& weights, float* out, int64_t count, void* stream);

std::vector<paddle::Tensor> frames(const paddle::Tensor& x, const paddle::Tensor& w, int hop) {
  PD_CHECK(x.shape().size() == 1 && w.shape().size() == 1 && x.place() == w.place(),
           "frames: signal and window must be 1-D and on one device");
  PD_CHECK(hop > 0 && w.numel() > 0 && w.numel() <= x.numel(),
           "frames: hop must be positive, and the window must fit in the signal");
  const paddle::Tensor signal = safeops::contiguous(x), window = safeops::contiguous(w);

  const std::vector<int64_t> shape = {(x.numel() - w.numel()) / hop + 1, w.numel()};
  const auto samples = safeops::make_offsets<float>(shape, {hop, 1});  // overlapping
  const auto weights = safeops::make_offsets<float>(shape, {0, 1});    // broadcast
  PD_CHECK(samples && weights, "frames: the result is too large");

  paddle::Tensor result = paddle::empty(shape, paddle::DataType::FLOAT32, x.place());
  const float *from = signal.data<float>(), *by = window.data<float>();
  float* out = result.data<float>();
#ifdef PADDLE_WITH_CUDA
  if (x.is_gpu()) {
    launch_frames(from, *samples, by, *weights, out, result.numel(), x.stream());
    return {result};
  }
#endif
  PD_CHECK(x.is_cpu(), "frames: this build has no kernel for the signal's device");
  for (int64_t i = 0, count = result.numel(); i < count; ++i) {
    out[i] = safeops::element_at(from, *samples, i) * safeops::element_at(by, *weights, i);
  }
  return {result};
}

std::vector<std::vector<int64_t>> frames_shape(const std::vector<int64_t>&,
                                               const std::vector<int64_t>& window, int) {
  return {{-1, window.empty() ? -1 : window[0]}};
}

std::vector<paddle::DataType> frames_dtype(paddle::DataType signal, paddle::DataType) {
  return {signal};
}

PD_BUILD_OP(frames)
    .Inputs({"Signal", "Window"})
    .Outputs({"Out"})
    .Attrs({"hop: int"})
    .SetKernelFn(PD_KERNEL(frames))
    .SetInferShapeFn(PD_INFER_SHAPE(frames_shape))
    .SetInferDtypeFn(PD_INFER_DTYPE(frames_dtype));
