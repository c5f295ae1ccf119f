// grid_sample works out each point's four taps once, and then runs over the channels of an image
// whose axes have been swapped so that those are neighbours.
#include <cmath>

#include "safeops/cpu/device.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/resample/resample_cpu.h"

namespace safeops::cpu {
namespace {

// One coordinate of a point, in pixels.
template <class T>
struct Coordinate {
  int64_t low, size;
  T share;  // of the pixel after `low`
  T slope;  // by the grid's value

  Coordinate(T given, int64_t size, GridRule rule) : size(size) {
    const T last = T(size - 1);
    slope = (rule.aligns_corners ? last : T(size)) / 2;
    T at = (given + 1) * slope - (rule.aligns_corners ? 0 : T(0.5));
    if (rule.repeats_border) at = at < 0 ? 0 : at > last ? last : at;
    const T floor = std::floor(at);
    share = at - floor;
    low = floor >= -1 && floor <= last ? static_cast<int64_t>(floor) : -2;
  }

  bool has(int tap) const { return low + tap >= 0 && low + tap < size; }
  T weight(int tap) const { return tap ? share : 1 - share; }
};

template <class T>
class GridSampler {
 public:
  GridSampler(Device& device, const View& x, const View& grid, GridRule rule)
      : x_(x),
        grid_(reinterpret_cast<const T*>(grid.data)),
        rule_(rule),
        channels_(x.shape[1]),
        pixels_(x.shape[2] * x.shape[3]),
        points_(grid.shape[1] * grid.shape[2]),
        workers_(int(min_of<int64_t>(
            workers_for(4 * x.width() * (x.count() + x.shape[0] * channels_ * points_)),
            x.shape[0]))),
        device_(device) {}

  void forward(T* out) const {
    T *const images = buffers(pixels_), *const samples = buffers(points_);
    for_each_image([&](int64_t n, int worker) {
      T* const image = images + worker * channels_ * pixels_;
      T* const sampled = samples + worker * channels_ * points_;
      swap_axes(plane(x_.data, n), channels_, pixels_, image);
      for (int64_t point = 0; point < points_; ++point) {
        const auto [across, down] = locate(n, point);
        T* const sums = sampled + point * channels_;
        std::fill_n(sums, channels_, (across.share + down.share) * 0);
        for_each_tap(across, down, [&](int64_t pixel, T weight, int, int) {
          add(sums, image + pixel * channels_, weight);
        });
      }
      swap_axes(sampled, points_, channels_, out + n * channels_ * points_);
    });
  }

  void backward(const T* grad, char* x_grad, T* grid_grad) const {
    T* const grads = buffers(points_);
    T* const images = grid_grad ? buffers(pixels_) : nullptr;
    T* const image_grads = x_grad ? buffers(pixels_) : nullptr;
    for_each_image([&](int64_t n, int worker) {
      const int64_t own = worker * channels_ * pixels_;
      T* const by_point = grads + worker * channels_ * points_;
      swap_axes(grad + n * channels_ * points_, channels_, points_, by_point);
      if (grid_grad) swap_axes(plane(x_.data, n), channels_, pixels_, images + own);
      if (x_grad) std::fill_n(image_grads + own, channels_ * pixels_, T{0});
      for (int64_t point = 0; point < points_; ++point) {
        const std::pair<Coordinate<T>, Coordinate<T>> at = locate(n, point);
        const Coordinate<T>&across = at.first, &down = at.second;
        const T* const incoming = by_point + point * channels_;
        T by_x = (across.share + down.share) * 0, by_y = by_x;
        for_each_tap(across, down, [&](int64_t pixel, T weight, int column, int row) {
          if (x_grad) add(image_grads + own + pixel * channels_, incoming, weight);
          if (!grid_grad) return;
          const T product = dot(images + own + pixel * channels_, incoming);
          by_x += (column ? product : -product) * down.weight(row);
          by_y += (row ? product : -product) * across.weight(column);
        });
        if (!grid_grad) continue;
        grid_grad[2 * (n * points_ + point)] = by_x * across.slope;
        grid_grad[2 * (n * points_ + point) + 1] = by_y * down.slope;
      }
      if (x_grad) swap_axes(image_grads + own, pixels_, channels_, plane(x_grad, n));
    });
  }

 private:
  T* buffers(int64_t places) const { return device_.scratch<T>(workers_ * channels_ * places); }
  T* plane(char* images, int64_t n) const {
    return reinterpret_cast<T*>(images) + n * channels_ * pixels_;
  }

  template <class Body>
  void for_each_image(const Body& body) const {
    parallel_for(x_.shape[0], workers_, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t n = begin; n < end; ++n) body(n, worker);
    });
  }

  void swap_axes(const T* from, int64_t rows, int64_t columns, T* to) const {
    const View source = View::dense(const_cast<T*>(from), x_.dtype, {rows, columns});
    const View swapped = source.at({{columns, rows}, {1, columns}});
    copy(CopyPlan(swapped, View::dense(to, x_.dtype, swapped.shape)), 1);
  }

  std::pair<Coordinate<T>, Coordinate<T>> locate(int64_t n, int64_t point) const {
    const T* const given = grid_ + 2 * (n * points_ + point);
    return {{given[0], x_.shape[3], rule_}, {given[1], x_.shape[2], rule_}};
  }

  template <class Body>
  static void for_each_tap(const Coordinate<T>& across, const Coordinate<T>& down,
                           const Body& body) {
    for (int tap = 0; tap < 4; ++tap) {
      const int column = tap % 2, row = tap / 2;
      if (!across.has(column) || !down.has(row)) continue;
      body((down.low + row) * across.size + across.low + column,
           across.weight(column) * down.weight(row), column, row);
    }
  }

  void add(T* __restrict sums, const T* __restrict terms, T weight) const {
    for (int64_t c = 0; c < channels_; ++c) sums[c] += terms[c] * weight;
  }

  T dot(const T* a, const T* b) const {
    constexpr int kLanes = 8;  // which vectorise, where one running sum could not
    T lanes[kLanes] = {}, sum = 0;
    int64_t c = 0;
    for (; c + kLanes <= channels_; c += kLanes) {
#pragma GCC unroll 1  // or it is unrolled before it can be vectorised
      for (int i = 0; i < kLanes; ++i) lanes[i] += a[c + i] * b[c + i];
    }
    for (; c < channels_; ++c) sum += a[c] * b[c];
    for (const T lane : lanes) sum += lane;
    return sum;
  }

  const View x_;
  const T* const grid_;
  const GridRule rule_;
  const int64_t channels_, pixels_, points_;
  const int workers_;
  Device& device_;
};

}  // namespace

void grid_sample(Device& device, const View& x, const View& grid, GridRule rule, const View& out) {
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    GridSampler<T>(device, x, grid, rule).forward(reinterpret_cast<T*>(out.data));
  };
  x.dtype == DType::kFloat32 ? run(0.f) : run(0.);
}

void grid_sample_grad(Device& device, const View& x, const View& grid, GridRule rule,
                      const View& grad, char* x_grad, char* grid_grad) {
  const auto run = [&](auto zero) {
    using T = decltype(zero);
    GridSampler<T>(device, x, grid, rule)
        .backward(reinterpret_cast<const T*>(grad.data), x_grad, reinterpret_cast<T*>(grid_grad));
  };
  x.dtype == DType::kFloat32 ? run(0.f) : run(0.);
}

}  // namespace safeops::cpu
