// Resizing takes one axis after the other. A row of the image is stretched once, and kept for as
// long as the result's rows blend it.
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/resample/resample_cpu.h"

namespace safeops::cpu {
namespace {

template <class T>
struct Blend {
  int64_t low, high;
  T share;  // of `high`

  T of(T at_low, T at_high) const { return at_low * (1 - share) + at_high * share; }
};

template <class T>
struct Resizer {
  int64_t planes, height, width, new_height, new_width;
  const Blend<T>*rows, *columns;
  int workers;
  T* lines;  // two for each worker

  Resizer(Device& device, const View& image, ResizedAxis down, ResizedAxis across,
          const View& resized)
      : planes(image.shape[0] * image.shape[1]),
        height(image.shape[2]),
        width(image.shape[3]),
        new_height(resized.shape[2]),
        new_width(resized.shape[3]),
        rows(blends(device, down, height, new_height)),
        columns(blends(device, across, width, new_width)),
        workers(workers_for(4 * resized.count() * resized.width())),
        lines(device.scratch<T>(2 * workers * new_width)) {}

  static const Blend<T>* blends(Device& device, ResizedAxis axis, int64_t size, int64_t count) {
    Blend<T>* const list = device.scratch<Blend<T>>(count);
    for (int64_t i = 0; i < count; ++i) {
      const double at = min_of(max_of(axis.step * i + axis.start, 0.), double(size - 1));
      const auto low = static_cast<int64_t>(at);
      list[i] = {low, min_of(low + 1, size - 1), static_cast<T>(at - low)};
    }
    return list;
  }

  // Rows only move down, so the line of one parity is free when the next of that parity comes.
  T* line(int worker, int64_t row) const { return lines + (2 * worker + row % 2) * new_width; }

  void forward(const T* plane, T* out, int worker) const {
    int64_t held[2] = {-1, -1};
    for (int64_t i = 0; i < new_height; ++i, out += new_width) {
      const Blend<T> blend = rows[i];
      for (const int64_t row : {blend.low, blend.high}) {
        if (std::exchange(held[row % 2], row) == row) continue;
        const T* const pixels = plane + row * width;
        T* const stretched = line(worker, row);
        for (int64_t j = 0; j < new_width; ++j) {
          stretched[j] = columns[j].of(pixels[columns[j].low], pixels[columns[j].high]);
        }
      }
      const T *const low = line(worker, blend.low), *const high = line(worker, blend.high);
      for (int64_t j = 0; j < new_width; ++j) out[j] = blend.of(low[j], high[j]);
    }
  }

  void backward(const T* grad, T* plane, int worker) const {
    int64_t held[2] = {-1, -1};
    const auto hand_back = [&](int64_t row) {
      if (row < 0) return;
      T* const pixels = plane + row * width;
      const T* const sums = line(worker, row);
      for (int64_t j = 0; j < new_width; ++j) {
        pixels[columns[j].low] += sums[j] * (1 - columns[j].share);
        pixels[columns[j].high] += sums[j] * columns[j].share;
      }
    };
    const auto add = [&](int64_t row, T weight) {
      T* const sums = line(worker, row);
      if (held[row % 2] != row) {
        hand_back(std::exchange(held[row % 2], row));
        std::fill_n(sums, new_width, T{0});
      }
      for (int64_t j = 0; j < new_width; ++j) sums[j] += grad[j] * weight;
    };
    std::fill_n(plane, height * width, T{0});
    for (int64_t i = 0; i < new_height; ++i, grad += new_width) {
      add(rows[i].low, 1 - rows[i].share);
      add(rows[i].high, rows[i].share);
    }
    for (const int64_t row : held) hand_back(row);
  }

  void run(const View& image, const View& resized, bool is_adjoint) const {
    parallel_for(planes, workers, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t i = begin; i < end; ++i) {
        T* const plane = reinterpret_cast<T*>(image.data) + i * height * width;
        T* const other = reinterpret_cast<T*>(resized.data) + i * new_height * new_width;
        is_adjoint ? backward(other, plane, worker) : forward(plane, other, worker);
      }
    });
  }
};

void run_resizer(Device& device, const View& image, ResizedAxis rows, ResizedAxis columns,
                 const View& resized, bool is_adjoint) {
  if (image.dtype == DType::kFloat32) {
    Resizer<float>(device, image, rows, columns, resized).run(image, resized, is_adjoint);
  } else {
    Resizer<double>(device, image, rows, columns, resized).run(image, resized, is_adjoint);
  }
}

}  // namespace

void resize(Device& device, const View& x, ResizedAxis rows, ResizedAxis columns, const View& out) {
  run_resizer(device, x, rows, columns, out, false);
}

void resize_grad(Device& device, const View& grad, ResizedAxis rows, ResizedAxis columns,
                 const View& x_grad) {
  run_resizer(device, x_grad, rows, columns, grad, true);
}

}  // namespace safeops::cpu
