// Bilinear resizing and grid_sample of NCHW images, for speed. Other modes and layouts stay
// stock's.
#include "safeops/glue/kernel_table/replacement.h"
#include "safeops/kernels/resample/resample_cpu.h"

namespace safeops::glue::kernel_table {
namespace {

bool is_image(const Dims& shape) {
  return shape.size() == 4 && *std::min_element(shape.begin(), shape.end()) > 0;
}

struct Resizing {
  cpu::ResizedAxis rows, columns;

  // Shape inference has worked out the size. A scale also gives the step, unless a size overrides
  // it.
  template <class Scales>
  Resizing(const Dims& from, const Dims& to, bool has_odd_arguments, const OptionalInputs& sizes,
           const Scales& scales, bool aligns_corners, int align_mode) {
    const auto keeps = [&](int axis) { return from[axis] == to[axis]; };
    if (has_odd_arguments || !is_image(from) || !is_image(to) || !keeps(0) || !keeps(1) ||
        keeps(2) || keeps(3) || to[2] == 1 || to[3] == 1 || scales.size() % 2 != 0 ||
        (!scales.empty() && !sizes.empty())) {
      throw LeaveToStock{};
    }
    const auto along = [&](int axis) {
      const double size = from[axis], count = to[axis];
      const double scale = scales.empty() ? count / size : scales[axis - 2];
      if (!(scale > 0)) throw LeaveToStock{};
      const double step = aligns_corners ? (size - 1) / (count - 1) : 1 / scale;
      return cpu::ResizedAxis{aligns_corners || align_mode != 0 ? 0 : step / 2 - 0.5, step};
    };
    rows = along(2);
    columns = along(3);
  }
};

// `Scales` holds doubles in the newer versions of Paddle.
template <class Scales>
void bilinear(KernelCall& call, Input x, OptionalInput size, const OptionalInputs& sizes,
              OptionalInput scale, const std::string& format, int, int, int, const Scales& scales,
              const std::string& method, bool aligns_corners, int align_mode, Output out) {
  const bool is_odd = size || scale || format != "NCHW" || method != "bilinear";
  const View image = call.input(x, "x");
  const Dims shape = shape_of(*out);
  const Resizing resizing(image.shape, shape, is_odd, sizes, scales, aligns_corners, align_mode);
  Device& device = call.into(out);
  cpu::resize(device, device.aligned(image), resizing.rows, resizing.columns,
              device.result(image.dtype, shape));
}

template <class Scales>
void bilinear_grad(KernelCall& call, Input x, OptionalInput size, const OptionalInputs& sizes,
                   OptionalInput scale, Input out_grad, const std::string& format, int, int, int,
                   const Scales& scales, const std::string& method, bool aligns_corners,
                   int align_mode, Output x_grad) {
  const bool is_odd = size || scale || format != "NCHW" || method != "bilinear";
  const View grad = call.input(out_grad, "the gradient");
  const Dims shape = shape_of(x);
  const Resizing resizing(shape, grad.shape, is_odd, sizes, scales, aligns_corners, align_mode);
  Device& device = call.into(x_grad);
  cpu::resize_grad(device, device.aligned(grad), resizing.rows, resizing.columns,
                   device.result(grad.dtype, shape));
}

struct Sampling {
  View image, grid;
  cpu::GridRule rule;

  Sampling(KernelCall& call, Input x, Input points, const std::string& mode,
           const std::string& padding, bool aligns_corners)
      : image(call.device().aligned(call.input(x, "x"))),
        grid(call.device().aligned(call.input(points, "grid"))),
        rule{aligns_corners, padding == "border"} {
    // For a few points it does not pay to rearrange the image.
    constexpr int64_t kMostPixelsPerPoint = 64;
    if (mode != "bilinear" || !(rule.repeats_border || padding == "zeros") ||
        !is_image(image.shape) || !is_image(grid.shape) || grid.dtype != image.dtype ||
        grid.shape[0] != image.shape[0] || grid.shape[3] != 2 ||
        image.shape[2] * image.shape[3] > kMostPixelsPerPoint * grid.shape[1] * grid.shape[2]) {
      throw LeaveToStock{};
    }
  }

  Dims shape() const { return {image.shape[0], image.shape[1], grid.shape[1], grid.shape[2]}; }
};

void grid_sample(KernelCall& call, Input x, Input grid, const std::string& mode,
                 const std::string& padding, bool aligns_corners, Output out) {
  const Sampling given(call, x, grid, mode, padding, aligns_corners);
  Device& device = call.into(out);
  cpu::grid_sample(device, given.image, given.grid, given.rule,
                   device.result(given.image.dtype, given.shape()));
}

void grid_sample_grad(KernelCall& call, Input x, Input grid, Input out_grad,
                      const std::string& mode, const std::string& padding, bool aligns_corners,
                      Output x_grad, Output grid_grad) {
  const Sampling given(call, x, grid, mode, padding, aligns_corners);
  const View grad = call.device().aligned(call.gradient(out_grad, given.shape()));
  // Right on the border, the versions of Paddle take the slope from different sides.
  if (grad.dtype != given.image.dtype || (given.rule.repeats_border && grid_grad))
    throw LeaveToStock{};
  const auto like = [&](Output output, const View& input) {
    return output ? call.into(output).result(input.dtype, input.shape).data : nullptr;
  };
  cpu::grid_sample_grad(call.device(), given.image, given.grid, given.rule, grad,
                        like(x_grad, given.image), like(grid_grad, given.grid));
}

}  // namespace

std::vector<Replacement*> resampling_replacements() {
  constexpr DTypes kFloats = DTypes::kSingleAndDouble;
  return {
      speed_up<bilinear<Floats>>("bilinear_interp", kFloats),
      speed_up<bilinear<Doubles>>("bilinear_interp", kFloats),
      speed_up<bilinear_grad<Floats>>("bilinear_interp_grad", kFloats),
      speed_up<bilinear_grad<Doubles>>("bilinear_interp_grad", kFloats),
      speed_up<grid_sample>("grid_sample", kFloats),
      speed_up<grid_sample_grad>("grid_sample_grad", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
