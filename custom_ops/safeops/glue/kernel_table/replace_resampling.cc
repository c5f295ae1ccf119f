// Bilinear and nearest resizing, and grid_sample, of NCHW images, for speed. Other modes and
// layouts stay stock's.
#include <cmath>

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
      // Stock's kernel works the size out again, and may round it otherwise than inference did.
      if (!scales.empty() &&
          (std::floor(size * scale) != count || std::floor(float(size) * float(scale)) != count)) {
        throw LeaveToStock{};
      }
      const double step = aligns_corners   ? (size - 1) / (count - 1)
                          : scales.empty() ? size / count
                                           : 1 / scale;
      return cpu::ResizedAxis{aligns_corners || align_mode != 0 ? 0 : step / 2 - 0.5, step};
    };
    rows = along(2);
    columns = along(3);
  }
};

// The pixel that each of `count` takes. The versions of Paddle work that out in different
// precisions, so the call stays stock's if the precision matters.
const int64_t* nearest_pixels(Device& device, double step, int64_t size, int64_t count) {
  int64_t* const pixels = device.scratch<int64_t>(count);
  const float short_step = static_cast<float>(step);
  for (int64_t i = 0; i < count; ++i) {
    if (!(step * i < size)) throw LeaveToStock{};
    pixels[i] = static_cast<int64_t>(step * i);
    if (pixels[i] != static_cast<int64_t>(short_step * static_cast<float>(i))) throw LeaveToStock{};
  }
  return pixels;
}

enum class Method { kBilinear, kNearest };

// Resizes `given` into `out`, or as the adjoint takes it for the gradient of such a result.
void resample(KernelCall& call, Method method, bool is_adjoint, const View& given,
              const Resizing& resizing, const Dims& shape, Output out) {
  Device& device = call.into(out);
  const View source = device.aligned(given);
  if (method == Method::kBilinear) {
    return (is_adjoint ? cpu::resize_grad : cpu::resize)(
        device, source, resizing.rows, resizing.columns, device.result(source.dtype, shape));
  }
  const Dims &from = is_adjoint ? shape : given.shape, &to = is_adjoint ? given.shape : shape;
  const int64_t* const rows = nearest_pixels(device, resizing.rows.step, from[2], to[2]);
  const int64_t* const columns = nearest_pixels(device, resizing.columns.step, from[3], to[3]);
  const View result = device.result(source.dtype, shape);
  is_adjoint ? cpu::pick_pixels_grad(device, source, rows, columns, result)
             : cpu::pick_pixels(source, rows, columns, result);
}

bool is_plain(Method method, const std::string& name, const std::string& format,
              bool aligns_corners) {
  return format == "NCHW" &&
         (method == Method::kBilinear ? name == "bilinear" : name == "nearest" && !aligns_corners);
}

// `Scales` holds doubles in the newer versions of Paddle.
template <Method kMethod, class Scales>
void interpolate(KernelCall& call, Input x, OptionalInput size, const OptionalInputs& sizes,
                 OptionalInput scale, const std::string& format, int, int, int,
                 const Scales& scales, const std::string& method, bool aligns_corners,
                 int align_mode, Output out) {
  const bool is_odd = size || scale || !is_plain(kMethod, method, format, aligns_corners);
  const View image = call.input(x, "x");
  const Dims shape = shape_of(*out);
  const Resizing resizing(image.shape, shape, is_odd, sizes, scales, aligns_corners, align_mode);
  resample(call, kMethod, false, image, resizing, shape, out);
}

template <Method kMethod, class Scales>
void interpolate_grad(KernelCall& call, Input x, OptionalInput size, const OptionalInputs& sizes,
                      OptionalInput scale, Input out_grad, const std::string& format, int, int, int,
                      const Scales& scales, const std::string& method, bool aligns_corners,
                      int align_mode, Output x_grad) {
  const bool is_odd = size || scale || !is_plain(kMethod, method, format, aligns_corners);
  const View grad = call.input(out_grad, "the gradient");
  const Dims shape = shape_of(x);
  const Resizing resizing(shape, grad.shape, is_odd, sizes, scales, aligns_corners, align_mode);
  resample(call, kMethod, true, grad, resizing, shape, x_grad);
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
      speed_up<interpolate<Method::kBilinear, Floats>>("bilinear_interp", kFloats),
      speed_up<interpolate<Method::kBilinear, Doubles>>("bilinear_interp", kFloats),
      speed_up<interpolate_grad<Method::kBilinear, Floats>>("bilinear_interp_grad", kFloats),
      speed_up<interpolate_grad<Method::kBilinear, Doubles>>("bilinear_interp_grad", kFloats),
      speed_up<interpolate<Method::kNearest, Floats>>("nearest_interp", kFloats),
      speed_up<interpolate<Method::kNearest, Doubles>>("nearest_interp", kFloats),
      speed_up<interpolate_grad<Method::kNearest, Floats>>("nearest_interp_grad", kFloats),
      speed_up<interpolate_grad<Method::kNearest, Doubles>>("nearest_interp_grad", kFloats),
      speed_up<grid_sample>("grid_sample", kFloats),
      speed_up<grid_sample_grad>("grid_sample_grad", kFloats),
  };
}

}  // namespace safeops::glue::kernel_table
