// RoI align and RoI pool on CUDA, in one launch each. roi_cpu.cc is the CPU's version.
//
// A thread takes one bin of one box in several channels. So it works out the geometry once for all
// of them, and has that many independent loads in flight. Neighbouring threads take neighbouring
// bins, whose pixels share cache lines.
#include "safeops/ops/roi/roi.h"

#include "safeops/cuda/upload.h"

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
    channels = int(lesser<int64_t>(plan.channels - first_channel, channels_per_thread));
    bin_row = bin / plan.bin_columns;
    bin_column = bin % plan.bin_columns;
  }

  template <class Body>
  __device__ __forceinline__ void for_each_channel(const Body& body) const {
    SAFEOPS_UNROLL
    for (int i = 0; i < kChannelsPerThread; ++i) {
      if (i < channels) body(i);
    }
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
    if constexpr (kAdjoint) share.for_each_channel([&](int i) { sums[i] = bins[i * bin_step]; });
    const SampledAxis<T> columns = plan.sampled_columns(box);
    plan.sampled_rows(box).for_each_tap(share.bin_row, [&](int row, T row_weight) {
      columns.for_each_tap(share.bin_column, [&](int column, T column_weight) {
        Element* const pixel = planes + row * level.row_step + column * level.column_step;
        const T weight = row_weight * column_weight;
        share.for_each_channel([&](int i) {
          if constexpr (kAdjoint) {
            atomicAdd(pixel + i * channel_step, sums[i] * weight);
          } else {
            sums[i] += convert<T>(pixel[i * channel_step]) * weight;
          }
        });
      });
    });
    if constexpr (!kAdjoint) {
      share.for_each_channel([&](int i) { bins[i * bin_step] = convert<Element>(sums[i]); });
    }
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
        share.for_each_channel([&](int i) {
          const T value = convert<T>(pixel[i * level.channel_step]);
          places[i] = value > best[i] ? row * level.width + column : places[i];
          best[i] = value > best[i] ? value : best[i];
        });
      }
    }
    share.for_each_channel([&](int i) {
      const int64_t bin = share.first_bin + int64_t{i} * plan.bins();
      if (plan.pooled) reinterpret_cast<Element*>(plan.pooled)[bin] = convert<Element>(best[i]);
      if (plan.argmax) plan.argmax[bin] = places[i];
    });
  }
}

// A thread takes one bin of one channel, since there is no geometry to share.
template <class T>
__global__ void __launch_bounds__(kThreads)
    follow_argmax(const __grid_constant__ RoiPlan plan, Grid grid, bool adds) {
  SAFEOPS_FOR_TASKS(task, grid.tasks()) {
    const int64_t thread = task * kThreads + threadIdx.x;
    if (thread >= grid.threads) return;
    const Share share(plan, grid, thread, 1);
    T* const plane = plan.levels[0].plane<T>(share.image, share.first_channel);
    T& bin = reinterpret_cast<T*>(plan.pooled)[thread];
    const int64_t place = plan.argmax[thread];
    const bool is_pixel = place >= 0 && place < plan.levels[0].pixels();
    if (!adds) bin = is_pixel ? plane[place] : 0;
    if (adds && is_pixel) atomicAdd(plane + place, bin);
  }
}

template <class... More>
void launch(CudaDevice& device, void (*kernel)(RoiPlan, Grid, More...), RoiPlan plan,
            int channels_per_thread, More... more) {
  // A box past the other images' ends belongs to the last, so one image needs no table.
  --plan.runs.count;
  if (plan.runs.count > 0) plan.runs.ends = upload(device, plan.runs.ends, plan.runs.count);
  const Grid grid(plan, channels_per_thread);
  device.stream().launch(kernel, grid.tasks(), kThreads, plan, grid, more...);
}

void zero_maps(CudaDevice& device, const RoiPlan& plan) {
  for (const RoiLevel& level : plan.levels) {
    const int64_t count = plan.images * plan.channels * level.pixels();
    if (count > 0) device.zero(level.data, count * width_of(plan.dtype));
  }
}

void launch_on_argmax(CudaDevice& device, const RoiPlan& plan, bool adds) {
  const bool is_single = plan.dtype == DType::kFloat32;
  launch(device, is_single ? follow_argmax<float> : follow_argmax<double>, plan, 1, adds);
}

}  // namespace

void CudaDevice::roi_align(const RoiPlan& plan) {
  with_float_type(plan.dtype, [&](auto tag) {
    launch(*this, align<typename decltype(tag)::Type, false>, plan, kChannelsPerThread);
  });
}

void CudaDevice::roi_align_grad(const RoiPlan& plan) {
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
  launch_on_argmax(*this, plan, true);
}

void CudaDevice::take_at_argmax(const RoiPlan& plan) { launch_on_argmax(*this, plan, false); }

}  // namespace safeops::cuda
