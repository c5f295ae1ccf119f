// Resampling of images on the CPU, and its gradients. All views are dense, not empty, and
// of float32 or float64, and images are [N, C, H, W]. No result depends on the number of threads.
#pragma once

#include "safeops/device/device.h"

namespace safeops::cpu {

// Pixel i of a resized axis lies at `step` * i + `start` of the image's, or at its nearer end.
struct ResizedAxis {
  double start, step;
};

void resize(Device& device, const View& x, ResizedAxis rows, ResizedAxis columns, const View& out);
void resize_grad(Device& device, const View& grad, ResizedAxis rows, ResizedAxis columns,
                 const View& x_grad);

// Pixel [i, j] of the result is pixel [rows[i], columns[j]] of the image. The rows never fall.
void pick_pixels(const View& x, const int64_t* rows, const int64_t* columns, const View& out);
void pick_pixels_grad(Device& device, const View& grad, const int64_t* rows, const int64_t* columns,
                      const View& x_grad);

// A grid is [N, H, W, 2], with an x and a y for each point, from -1 to 1 across the image.
struct GridRule {
  bool aligns_corners;
  bool repeats_border;  // or else there are zeros around the image
};

// A point that is not finite gives NaN, and no gradient to the image. Either gradient may be null,
// and the grid's must be if the border repeats.
void grid_sample(Device& device, const View& x, const View& grid, GridRule rule, const View& out);
void grid_sample_grad(Device& device, const View& x, const View& grid, GridRule rule,
                      const View& grad, char* x_grad, char* grid_grad);

}  // namespace safeops::cpu
