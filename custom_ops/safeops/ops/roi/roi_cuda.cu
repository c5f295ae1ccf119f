// RoI align and RoI pool on CUDA, in one launch each. roi_cpu.cc is the CPU's version.
//
// A thread takes one bin of one box in several channels. So it works out the geometry once for all
// of them, and has that many independent loads in flight. Neighbouring threads take neighbouring
// bins, whose pixels share cache lines.
//
// Gradients add with atomics, unless sums must repeat. Then each pixel collects its own terms of
// RoI align, and the bins of RoI pool are sorted by pixel.
#include "safeops/ops/roi/roi.h"

#include "safeops/cuda/block.cuh"
#include "safeops/cuda/upload.h"
#include "safeops/kernels/segment_reduce/segment_reduce.h"

namespace safeops::cuda {
namespace {

constexpr int kThreads = 256, kChannelsPerThread = 8;

// Numbers the threads of a launch as [boxes, groups of channels, bins].
struct Grid {
  int64_t per_box, threads;

  Grid(const RoiPlan& plan, int channels_per_thread)
      : per_box(ceil_div(plan.channels, channels_per_thread) * plan.bins()),
        threads(per_box * plan.count) {}

  SAFEOPS_HD int64_t tasks() const { return ceil_div(threads, kThreads); }
};

// Unrolled, so that arrays with an entry for each channel stay in registers.
template <class Body>
__device__ __forceinline__ void for_each_channel(int channels, const Body& body) {
  SAFEOPS_UNROLL
  for (int i = 0; i < kChannelsPerThread; ++i) {
    if (i < channels) body(i);
  }
}

// What one thread takes.
struct Share {
  int64_t box, image, first_channel;
  int64_t first_bin;  // its place in the plan's outputs, for the first channel
  int channels, bin_row, bin_column;

  __device__ Share(const RoiPlan& plan, const Grid& grid, int64_t thread, int channels_per_thread) {
    box = thread / grid.per_box;
    image = plan.runs.run_of(box);
    const int64_t rest = thread - box * grid.per_box, group = rest / plan.bins();
    const int bin = static_cast<int>(rest - group * plan.bins());
    first_channel = group * channels_per_thread;
    first_bin = (box * plan.channels + first_channel) * plan.bins() + bin;
    channels = int(min_of<int64_t>(plan.channels - first_channel, channels_per_thread));
    bin_row = bin / plan.bin_columns;
    bin_column = bin % plan.bin_columns;
  }
};

// With kAdjoint, adds the bins to their pixels.
template <class Element, bool kAdjoint>
__global__ void __launch_bounds__(kThreads) align(const __grid_constant__ RoiPlan plan, Grid grid) {
  using T = Arithmetic<Element>;
  SAFEOPS_FOR_TASKS(task, grid.tasks()) {
    const int64_t thread = task * kThreads + threadIdx.x;
    if (thread >= grid.threads) return;
    const Share share(plan, grid, thread, kChannelsPerThread);
    const PlacedBox<T> box = plan.place<T>(share.box);
    const RoiLevel& level = plan.levels[box.level];
    if (kAdjoint && level.pixels() == 0) continue;
    Element* const planes = level.plane<Element>(share.image, share.first_channel);
    Element* const bins = reinterpret_cast<Element*>(plan.pooled) + share.first_bin;
    const int64_t bin_step = plan.bins(), channel_step = level.channel_step;

    T sums[kChannelsPerThread] = {};
    if constexpr (kAdjoint)
      for_each_channel(share.channels, [&](int i) { sums[i] = bins[i * bin_step]; });
    const SampledAxis<T> columns = plan.sampled_columns(box);
    plan.sampled_rows(box).for_each_tap(share.bin_row, [&](int row, T row_weight) {
      columns.for_each_tap(share.bin_column, [&](int column, T column_weight) {
        Element* const pixel = planes + row * level.row_step + column * level.column_step;
        const T weight = row_weight * column_weight;
        for_each_channel(share.channels, [&](int i) {
          if constexpr (kAdjoint) {
            atomicAdd(pixel + i * channel_step, sums[i] * weight);
          } else {
            sums[i] += convert<T>(pixel[i * channel_step]) * weight;
          }
        });
      });
    });
    if constexpr (!kAdjoint) {
      for_each_channel(share.channels,
                       [&](int i) { bins[i * bin_step] = convert<Element>(sums[i]); });
    }
  }
}

// Numbers the blocks of a launch as [images, groups of channels, square tiles of one level].
struct Tiling {
  static constexpr int kSide = 16;
  static_assert(kSide * kSide == kThreads);

  int level;
  int64_t across, per_plane, groups, tasks;

  Tiling(const RoiPlan& plan, int level)
      : level(level),
        across(ceil_div(plan.levels[level].width, kSide)),
        per_plane(across * ceil_div(plan.levels[level].height, kSide)),
        groups(ceil_div(plan.channels, kChannelsPerThread)),
        tasks(plan.images * groups * per_plane) {}
};

template <class T>
__device__ bool reaches_tile(const RoiPlan& plan, int64_t number, int level, int top, int left) {
  const PlacedBox<T> box = plan.place<T>(number);
  if (box.level != level) return false;
  const auto rows = plan.sampled_rows(box).bins_near(top, top + Tiling::kSide - 1, plan.bin_rows);
  const auto columns =
      plan.sampled_columns(box).bins_near(left, left + Tiling::kSide - 1, plan.bin_columns);
  return rows.low < rows.high && columns.low < columns.high;
}

// Adds what a box's bins owe to one pixel, in `channels` channels from `first_channel` on.
template <class T>
__device__ __forceinline__ void collect_box(const RoiPlan& plan, int64_t number, int row,
                                            int column, int64_t first_channel, int channels,
                                            T (&sums)[kChannelsPerThread]) {
  const PlacedBox<T> box = plan.place<T>(number);
  const SampledAxis<T> rows = plan.sampled_rows(box), columns = plan.sampled_columns(box);
  const Interval<int> bin_rows = rows.bins_near(row, row, plan.bin_rows);
  const Interval<int> bin_columns = columns.bins_near(column, column, plan.bin_columns);
  if (bin_columns.low >= bin_columns.high) return;
  const int64_t bin_step = plan.bins();
  const T* const bins =
      reinterpret_cast<const T*>(plan.pooled) + (number * plan.channels + first_channel) * bin_step;
  for (int bin_row = bin_rows.low; bin_row < bin_rows.high; ++bin_row) {
    const T row_weight = rows.weight_at(bin_row, row);
    // A bin without a tap here must be left out, since its gradient may not be finite.
    if (row_weight == 0) continue;
    for (int bin_column = bin_columns.low; bin_column < bin_columns.high; ++bin_column) {
      const T column_weight = columns.weight_at(bin_column, column);
      if (column_weight == 0) continue;
      const T* const bin = bins + (bin_row * plan.bin_columns + bin_column);
      const T weight = row_weight * column_weight;
      for_each_channel(channels, [&](int i) { sums[i] += bin[i * bin_step] * weight; });
    }
  }
}

// The adjoint of `align` without atomics. A thread owns one pixel in several channels, and visits
// the boxes in order. Its block first lists those that reach its tile, so that it visits few in
// vain.
template <class T>
__global__ void __launch_bounds__(kThreads, 2)
    collect_by_pixel(const __grid_constant__ RoiPlan plan, Tiling tiling) {
  __shared__ uint16_t listed[kThreads];
  const RoiLevel& level = plan.levels[tiling.level];
  SAFEOPS_FOR_TASKS(task, tiling.tasks) {
    const int64_t tile = task % tiling.per_plane, planes = task / tiling.per_plane;
    const int64_t image = planes / tiling.groups;
    const int64_t first_channel = planes % tiling.groups * kChannelsPerThread;
    const int channels = int(min_of<int64_t>(plan.channels - first_channel, kChannelsPerThread));
    const int top = int(tile / tiling.across) * Tiling::kSide;
    const int left = int(tile % tiling.across) * Tiling::kSide;
    const int row = top + threadIdx.x / Tiling::kSide, column = left + threadIdx.x % Tiling::kSide;
    const bool is_pixel = row < level.height && column < level.width;

    T sums[kChannelsPerThread] = {};
    const int64_t end = image < plan.runs.count ? plan.runs.ends[image] : plan.count;
    for (int64_t first = image > 0 ? plan.runs.ends[image - 1] : 0; first < end;
         first += kThreads) {
      const int64_t number = first + threadIdx.x;
      const bool reaches = number < end && reaches_tile<T>(plan, number, tiling.level, top, left);
      // Its barrier also ends the reading of the previous list.
      const Prefix<int> slots = block_prefix_sum<kThreads>(int{reaches});
      if (reaches) listed[slots.before] = static_cast<uint16_t>(threadIdx.x);
      __syncthreads();
      for (int i = 0; is_pixel && i < slots.total; ++i) {
        collect_box(plan, first + listed[i], row, column, first_channel, channels, sums);
      }
    }
    if (!is_pixel) continue;
    T* const pixel =
        level.plane<T>(image, first_channel) + row * level.row_step + column * level.column_step;
    for_each_channel(channels, [&](int i) { pixel[i * level.channel_step] = sums[i]; });
  }
}

template <class Element>
__global__ void __launch_bounds__(kThreads) pool(const __grid_constant__ RoiPlan plan, Grid grid) {
  using T = Arithmetic<Element>;
  SAFEOPS_FOR_TASKS(task, grid.tasks()) {
    const int64_t thread = task * kThreads + threadIdx.x;
    if (thread >= grid.threads) return;
    const Share share(plan, grid, thread, kChannelsPerThread);
    const PlacedBox<T> box = plan.place<T>(share.box);
    const RoiLevel& level = plan.levels[0];
    const Element* const planes = level.plane<Element>(share.image, share.first_channel);
    const Interval<int> rows = plan.rounded_rows(box).pixels_of(share.bin_row);
    const Interval<int> columns = plan.rounded_columns(box).pixels_of(share.bin_column);

    T best[kChannelsPerThread];
    int places[kChannelsPerThread];
    SAFEOPS_UNROLL
    for (int i = 0; i < kChannelsPerThread; ++i) {
      best[i] = rows.low < rows.high && columns.low < columns.high ? kLowestFinite<T> : 0;
      places[i] = -1;
    }
    for (int row = rows.low; row < rows.high; ++row) {
      SAFEOPS_KEEP_LOOP
      for (int column = columns.low; column < columns.high; ++column) {
        const Element* const pixel = planes + row * level.row_step + column * level.column_step;
        for_each_channel(share.channels, [&](int i) {
          const T value = convert<T>(pixel[i * level.channel_step]);
          places[i] = value > best[i] ? row * level.width + column : places[i];
          best[i] = value > best[i] ? value : best[i];
        });
      }
    }
    for_each_channel(share.channels, [&](int i) {
      const int64_t bin = share.first_bin + int64_t{i} * plan.bins();
      if (plan.pooled) reinterpret_cast<Element*>(plan.pooled)[bin] = convert<Element>(best[i]);
      if (plan.argmax) plan.argmax[bin] = places[i];
    });
  }
}

// A thread takes one bin of one channel, since there is no geometry to share. Given `offsets`, it
// leaves the adding to a later launch, and notes how far into the map its pixel lies.
template <class T>
__global__ void __launch_bounds__(kThreads)
    follow_argmax(const __grid_constant__ RoiPlan plan, Grid grid, bool adds, int64_t* offsets) {
  SAFEOPS_FOR_TASKS(task, grid.tasks()) {
    const int64_t thread = task * kThreads + threadIdx.x;
    if (thread >= grid.threads) return;
    const Share share(plan, grid, thread, 1);
    T* const plane = plan.levels[0].plane<T>(share.image, share.first_channel);
    T& bin = reinterpret_cast<T*>(plan.pooled)[thread];
    const int64_t place = plan.argmax[thread];
    const bool is_pixel = place >= 0 && place < plan.levels[0].pixels();
    if (!adds) {
      bin = is_pixel ? plane[place] : 0;
    } else if (offsets) {
      offsets[thread] =
          is_pixel ? reinterpret_cast<char*>(plane + place) - plan.levels[0].data : kDropped;
    } else if (is_pixel) {
      atomicAdd(plane + place, bin);
    }
  }
}

RoiPlan uploaded(CudaDevice& device, RoiPlan plan) {
  // A box past the other images' ends belongs to the last, so one image needs no table.
  --plan.runs.count;
  if (plan.runs.count > 0) plan.runs.ends = upload(device, plan.runs.ends, plan.runs.count);
  return plan;
}

template <class... More>
void launch(CudaDevice& device, void (*kernel)(RoiPlan, Grid, More...), const RoiPlan& plan,
            int channels_per_thread, More... more) {
  const Grid grid(plan, channels_per_thread);
  device.stream().launch(kernel, grid.tasks(), kThreads, uploaded(device, plan), grid, more...);
}

void launch_by_pixel(CudaDevice& device, const RoiPlan& plan) {
  const auto kernel =
      plan.dtype == DType::kFloat32 ? collect_by_pixel<float> : collect_by_pixel<double>;
  const RoiPlan on_device = uploaded(device, plan);
  for (int level = 0; level < plan.assignment.levels(); ++level) {
    const Tiling tiling(plan, level);
    device.stream().launch(kernel, tiling.tasks, kThreads, on_device, tiling);
  }
}

void zero_maps(CudaDevice& device, const RoiPlan& plan) {
  for (const RoiLevel& level : plan.levels) {
    const int64_t count = plan.images * plan.channels * level.pixels();
    if (count > 0) device.zero(level.data, count * width_of(plan.dtype));
  }
}

void launch_on_argmax(CudaDevice& device, const RoiPlan& plan, bool adds,
                      int64_t* offsets = nullptr) {
  const bool is_single = plan.dtype == DType::kFloat32;
  launch(device, is_single ? follow_argmax<float> : follow_argmax<double>, plan, 1, adds, offsets);
}

}  // namespace

void CudaDevice::roi_align(const RoiPlan& plan) {
  with_float_type(plan.dtype, [&](auto tag) {
    launch(*this, align<typename decltype(tag)::Type, false>, plan, kChannelsPerThread);
  });
}

void CudaDevice::roi_align_grad(const RoiPlan& plan) {
  if (sums_must_repeat()) return launch_by_pixel(*this, plan);
  zero_maps(*this, plan);
  const bool is_single = plan.dtype == DType::kFloat32;
  launch(*this, is_single ? align<float, true> : align<double, true>, plan, kChannelsPerThread);
}

void CudaDevice::roi_pool(const RoiPlan& plan) {
  with_float_type(plan.dtype, [&](auto tag) {
    launch(*this, pool<typename decltype(tag)::Type>, plan, kChannelsPerThread);
  });
}

void CudaDevice::add_at_argmax(const RoiPlan& plan) {
  zero_maps(*this, plan);
  if (!sums_must_repeat()) return launch_on_argmax(*this, plan, true);
  const View bins =
      View::dense(plan.pooled, plan.dtype, {plan.count * plan.channels * plan.bins()});
  int64_t* const offsets = scratch<int64_t>(bins.count());
  launch_on_argmax(*this, plan, true, offsets);
  add_in_order(*this, bins, offsets, plan.levels[0].data);
}

void CudaDevice::take_at_argmax(const RoiPlan& plan) { launch_on_argmax(*this, plan, false); }

}  // namespace safeops::cuda
