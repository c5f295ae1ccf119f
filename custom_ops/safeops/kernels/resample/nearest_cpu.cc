// Nearest resizing. The rows of the result that come from one row of the image are equal, so only
// the first is picked, and their gradients are added up before they are handed back.
#include <algorithm>

#include "safeops/cpu/parallel.h"
#include "safeops/kernels/resample/resample_cpu.h"

namespace safeops::cpu {
namespace {

template <class T>
T* plane_of(const View& image, int64_t number) {
  return reinterpret_cast<T*>(image.data) + number * image.shape[2] * image.shape[3];
}

// The usual case, which vectors can do.
bool doubles_each(const int64_t* columns, int64_t count) {
  for (int64_t j = 0; j < count; ++j) {
    if (columns[j] != j / 2) return false;
  }
  return count % 2 == 0;
}

template <class T>
void pick_as(const View& x, const int64_t* rows, const int64_t* columns, const View& out) {
  const int64_t height = out.shape[2], width = out.shape[3];
  const bool doubles = doubles_each(columns, width);
  const auto pick_planes = [&](int64_t begin, int64_t end, int) {
    for (int64_t plane = begin; plane < end; ++plane) {
      T* line = plane_of<T>(out, plane);
      for (int64_t i = 0; i < height; ++i, line += width) {
        const T* const pixels = plane_of<T>(x, plane) + rows[i] * x.shape[3];
        if (i > 0 && rows[i] == rows[i - 1]) {
          std::copy_n(line - width, width, line);
        } else if (doubles) {
          for (int64_t j = 0; j < width / 2; ++j) line[2 * j] = line[2 * j + 1] = pixels[j];
        } else {
          for (int64_t j = 0; j < width; ++j) line[j] = pixels[columns[j]];
        }
      }
    }
  };
  parallel_for(x.shape[0] * x.shape[1], workers_for(2 * out.count() * sizeof(T)), pick_planes);
}

template <class T>
void hand_back_as(Device& device, const View& grad, const int64_t* rows, const int64_t* columns,
                  const View& x_grad) {
  const int64_t height = grad.shape[2], width = grad.shape[3];
  const bool doubles = doubles_each(columns, width);
  const int workers = workers_for((grad.count() + x_grad.count()) * sizeof(T));
  const int64_t pitch = width + 16;  // so that no two threads write to one cache line
  T* const all_sums = device.scratch<T>(workers * pitch);
  const auto hand_back_planes = [&](int64_t begin, int64_t end, int worker) {
    T* const sums = all_sums + worker * pitch;
    for (int64_t plane = begin; plane < end; ++plane) {
      std::fill(plane_of<T>(x_grad, plane), plane_of<T>(x_grad, plane + 1), T{0});
      const T* line = plane_of<T>(grad, plane);
      for (int64_t i = 0; i < height; ++i, line += width) {
        const T* total = line;
        for (; i + 1 < height && rows[i + 1] == rows[i]; ++i, total = sums) {
          line += width;
          for (int64_t j = 0; j < width; ++j) sums[j] = total[j] + line[j];
        }
        T* const pixels = plane_of<T>(x_grad, plane) + rows[i] * x_grad.shape[3];
        if (doubles) {
          for (int64_t j = 0; j < width / 2; ++j) pixels[j] += total[2 * j] + total[2 * j + 1];
        } else {
          for (int64_t j = 0; j < width; ++j) pixels[columns[j]] += total[j];
        }
      }
    }
  };
  parallel_for(grad.shape[0] * grad.shape[1], workers, hand_back_planes);
}

}  // namespace

void pick_pixels(const View& x, const int64_t* rows, const int64_t* columns, const View& out) {
  (x.dtype == DType::kFloat32 ? pick_as<float> : pick_as<double>)(x, rows, columns, out);
}

void pick_pixels_grad(Device& device, const View& grad, const int64_t* rows, const int64_t* columns,
                      const View& x_grad) {
  const auto hand_back = grad.dtype == DType::kFloat32 ? hand_back_as<float> : hand_back_as<double>;
  hand_back(device, grad, rows, columns, x_grad);
}

}  // namespace safeops::cpu
