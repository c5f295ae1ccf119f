// RoI align and RoI pool on the CPU. The geometry of each box is worked out once, and applied to
// vectors of channels, which channel_blocks_cpu.h provides. roi_cuda.cu is the GPU's version.
#include "safeops/cpu/device.h"
#include "safeops/cpu/memory.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"
#include "safeops/ops/roi/channel_blocks_cpu.h"

namespace safeops::cpu {
namespace {

// The lanes of one pixel or bin, as kParts registers of kBytes.
template <class T, int kBytes, int kPartCount>
struct Lanes {
  static constexpr int kParts = kPartCount, kPerPart = kBytes / sizeof(T), kAll = kParts * kPerPart;
  using Position = std::make_signed_t<Word<sizeof(T)>>;
  using Part = std::conditional_t<kPerPart == 1, T, Vector<T, kBytes>>;
  using Positions = std::conditional_t<kPerPart == 1, Position, Vector<Position, kBytes>>;

  static void load(Part& part, const T* lanes, int number) {
    memcpy(&part, lanes + number * kPerPart, kBytes);
  }
  static void store(T* lanes, int number, const Part& part) {
    memcpy(lanes + number * kPerPart, &part, kBytes);
  }
};

// Calls body(lanes) with the Lanes of these blocks.
template <class T, class Body>
void with_lanes(const ChannelBlocks<T>& blocks, const Body& body) {
  if (!blocks.is_wide()) return body(Lanes<T, sizeof(T), 1>{});
  dispatch([&](auto simd) {
    constexpr int kBytes = kLaneBytes * decltype(simd)::kLanes;
    body(Lanes<T, kBytes, ChannelBlocks<T>::kWide * sizeof(T) / kBytes>{});
  });
}

template <class T>
using Visit = typename ChannelBlocks<T>::Visit;

// Calls body(canvas, bins, first lane's channel) once for a wide block, and for each channel of a
// narrow one.
template <class L, class T, class Body>
void for_each_pass(const Visit<T>& visit, const Body& body) {
  for (int channel = 0; channel < visit.channels; channel += L::kAll) {
    body(visit.canvas + channel * visit.canvas_step, visit.bins + channel * visit.bins_step,
         channel);
  }
}

template <class T>
struct Tap {
  int pixel;
  T weight;
};

// The taps of one axis of one box. Those of bin b are taps[starts[b]] to taps[starts[b + 1] - 1].
template <class T>
struct AxisTaps {
  const Tap<T>* taps;
  const int64_t* starts;
  int bins;
};

// The taps of all boxes: for each, those of its rows and then those of its columns.
template <class T>
class TapTable {
 public:
  // Also tells the blocks which pixels the taps cover.
  TapTable(Device& device, const RoiPlan& plan, ChannelBlocks<T>& blocks)
      : plan_(plan), starts_(device.scratch<int64_t>(starts_of(plan.count) + 1)) {
    taps_.reserve(2 * starts_of(plan.count));
    int64_t* next = starts_;
    *next++ = 0;
    std::vector<Interval<int>> rows, columns;
    // A fixed number of samples skips most of a large box, so its taps lie in several spans.
    const auto add = [&](const SampledAxis<T>& axis, int bins, std::vector<Interval<int>>& spans) {
      spans.clear();
      for (int bin = 0; bin < bins; ++bin) {
        axis.for_each_tap(bin, [&](int pixel, T weight) {
          taps_.push_back({pixel, weight});
          if (spans.empty() || pixel < spans.back().low || pixel > spans.back().high) {
            spans.push_back({pixel, pixel});
          }
          spans.back().high = max_of(spans.back().high, pixel + 1);
        });
        *next++ = static_cast<int64_t>(taps_.size());
      }
    };
    for (int64_t box = 0; box < plan.count; ++box) {
      add(plan.sampled_rows(blocks.box(box)), plan.bin_rows, rows);
      add(plan.sampled_columns(blocks.box(box)), plan.bin_columns, columns);
      for (const Interval<int> down : rows) {
        for (const Interval<int> across : columns) blocks.cover(box, down, across);
      }
    }
  }

  AxisTaps<T> rows(int64_t box) const {
    return {taps_.data(), starts_ + starts_of(box), plan_.bin_rows};
  }
  AxisTaps<T> columns(int64_t box) const {
    return {taps_.data(), starts_ + starts_of(box) + plan_.bin_rows, plan_.bin_columns};
  }

 private:
  int64_t starts_of(int64_t boxes) const { return boxes * (plan_.bin_rows + plan_.bin_columns); }

  const RoiPlan& plan_;
  int64_t* starts_;
  std::vector<Tap<T>> taps_;
};

// Applies kRows row taps to a row of bins: adds their pixels to the bins, or with kAdjoint the bins
// to their pixels. The rows and their weights stay in registers.
template <class L, int kRows, bool kAdjoint, class T>
void apply_rows(T* canvas, int64_t pitch, const Tap<T>* rows, AxisTaps<T> columns, T* bins) {
  using Part = typename L::Part;
  T* lines[kRows];
  T weights[kRows];
  for (int i = 0; i < kRows; ++i) {
    lines[i] = canvas + rows[i].pixel * pitch;
    weights[i] = rows[i].weight;
  }
  const Tap<T>* next = columns.taps + columns.starts[0];
  for (int bin = 0; bin < columns.bins; ++bin, bins += L::kAll) {
    Part sums[L::kParts];
#pragma GCC unroll 4
    for (int part = 0; part < L::kParts; ++part) L::load(sums[part], bins, part);
    for (const Tap<T>* const end = columns.taps + columns.starts[bin + 1]; next != end; ++next) {
      const int64_t at = int64_t{next->pixel} * L::kAll;
      const T weight = next->weight;
#pragma GCC unroll 4
      for (int part = 0; part < L::kParts; ++part) {
        Part column, pixel;
        if constexpr (kAdjoint) column = sums[part] * weight;
#pragma GCC unroll 4
        for (int i = 0; i < kRows; ++i) {
          L::load(pixel, lines[i] + at, part);
          if constexpr (kAdjoint) {
            L::store(lines[i] + at, part, pixel + column * weights[i]);
          } else {
            column = i == 0 ? pixel * weights[i] : column + pixel * weights[i];
          }
        }
        if constexpr (!kAdjoint) sums[part] += column * weight;
      }
    }
    if constexpr (!kAdjoint) {
#pragma GCC unroll 4
      for (int part = 0; part < L::kParts; ++part) L::store(bins, part, sums[part]);
    }
  }
}

template <class L, bool kAdjoint, class T>
void align_box(const Visit<T>& visit, AxisTaps<T> rows, AxisTaps<T> columns) {
  if (columns.starts[0] == columns.starts[columns.bins]) return;  // nothing is covered
  for (int bin = 0; bin < rows.bins; ++bin) {
    const int64_t first = int64_t{bin} * columns.bins * L::kAll, end = rows.starts[bin + 1];
    for (int64_t next = rows.starts[bin]; next < end; next += 4) {
      const auto apply = [&](auto count) {
        for_each_pass<L, T>(visit, [&](T* canvas, T* bins, int) {
          apply_rows<L, decltype(count)::value, kAdjoint>(canvas, visit.pitch, rows.taps + next,
                                                          columns, bins + first);
        });
      };
      switch (end - next) {
        case 1:
          apply(Constant<1>{});
          break;
        case 2:
          apply(Constant<2>{});
          break;
        case 3:
          apply(Constant<3>{});
          break;
        default:
          apply(Constant<4>{});
      }
    }
  }
}

template <bool kAdjoint, class T>
void align(Device& device, const RoiPlan& plan, T* pooled) {
  ChannelBlocks<T> blocks(device, plan);
  const TapTable<T> table(device, plan, blocks);
  const auto kernel = [&](const Visit<T>& visit) {
    with_lanes(blocks, [&](auto lanes) {
      align_box<decltype(lanes), kAdjoint>(visit, table.rows(visit.box), table.columns(visit.box));
    });
  };
  kAdjoint ? blocks.write_maps(pooled, kernel) : blocks.read_maps(pooled, kernel);
}

// The maximum of a rectangle in each lane, and the place of its first occurrence or -1.
template <class L, class T>
void find_maxima(const T* canvas, int64_t pitch, int width, Interval<int> rows,
                 Interval<int> columns, T* maxima, typename L::Position* places) {
  using Positions = typename L::Positions;
  const T least = rows.low < rows.high && columns.low < columns.high ? kLowestFinite<T> : 0;
  typename L::Part best[L::kParts], pixel;
  Positions at[L::kParts];
#pragma GCC unroll 4
  for (int part = 0; part < L::kParts; ++part) {
    best[part] = typename L::Part{} + least;
    at[part] = Positions{} - 1;
  }
  for (int row = rows.low; row < rows.high; ++row) {
    Positions here = Positions{} + (row * width + columns.low);
    for (int64_t column = columns.low; column < columns.high; ++column, here += 1) {
#pragma GCC unroll 4
      for (int part = 0; part < L::kParts; ++part) {
        L::load(pixel, canvas + row * pitch + column * L::kAll, part);
        at[part] = pixel > best[part] ? here : at[part];
        best[part] = pixel > best[part] ? pixel : best[part];
      }
    }
  }
#pragma GCC unroll 4
  for (int part = 0; part < L::kParts; ++part) {
    L::store(maxima, part, best[part]);
    const Positions found = at[part];
    memcpy(places + part * L::kPerPart, &found, sizeof found);
  }
}

template <class T>
void pool(Device& device, const RoiPlan& plan, T* pooled) {
  ChannelBlocks<T> blocks(device, plan);
  // For each box, the pixels of its rows of bins and then those of its columns.
  const int per_box = plan.bin_rows + plan.bin_columns;
  Interval<int>* const spans = device.scratch<Interval<int>>(plan.count * per_box);
  for (int64_t box = 0; box < plan.count; ++box) {
    Interval<int>*const rows = spans + box * per_box, *const columns = rows + plan.bin_rows;
    const RoundedAxis down = plan.rounded_rows(blocks.box(box));
    const RoundedAxis across = plan.rounded_columns(blocks.box(box));
    for (int bin = 0; bin < plan.bin_rows; ++bin) rows[bin] = down.pixels_of(bin);
    for (int bin = 0; bin < plan.bin_columns; ++bin) columns[bin] = across.pixels_of(bin);
    blocks.cover(box, {rows[0].low, rows[plan.bin_rows - 1].high},
                 {columns[0].low, columns[plan.bin_columns - 1].high});
  }

  const int64_t bins = plan.bins();
  if (plan.argmax) {
    prefer_huge_pages(plan.argmax, plan.count * plan.channels * bins * sizeof(int64_t));
  }
  blocks.read_maps(pooled, [&](const Visit<T>& visit) {
    with_lanes(blocks, [&](auto lanes) {
      using L = decltype(lanes);
      const Interval<int>*const rows = spans + visit.box * per_box, *const columns =
                                                                        rows + plan.bin_rows;
      for_each_pass<L, T>(visit, [&](const T* canvas, T* maxima, int channel) {
        const int64_t first = (visit.box * plan.channels + visit.first_channel + channel) * bins;
        int64_t bin = 0;
        for (int row = 0; row < plan.bin_rows; ++row) {
          for (int column = 0; column < plan.bin_columns; ++column, ++bin) {
            typename L::Position places[L::kAll];
            find_maxima<L>(canvas, visit.pitch, plan.levels[0].width, rows[row], columns[column],
                           maxima + bin * L::kAll, places);
            if (!plan.argmax) continue;
            for (int lane = 0; lane < min_of(visit.channels, L::kAll); ++lane) {
              plan.argmax[first + lane * bins + bin] = places[lane];
            }
          }
        }
      });
    });
  });
}

// Calls body(pooled) with where the bins go, in float or double. Half precision is rounded last.
template <class Body>
void with_bins(Device& device, const RoiPlan& plan, const Body& body) {
  if (plan.dtype == DType::kFloat64) return body(reinterpret_cast<double*>(plan.pooled));
  const Dims shape{plan.count * plan.channels * plan.bins()};
  const bool is_staged = plan.dtype != DType::kFloat32 && plan.pooled;
  char* const bins = is_staged ? device.scratch(DType::kFloat32, shape).data : plan.pooled;
  body(reinterpret_cast<float*>(bins));
  if (!is_staged) return;
  device.cast(View::dense(bins, DType::kFloat32, shape),
              View::dense(plan.pooled, plan.dtype, shape));
}

// A plane belongs to one thread, so sums do not depend on threads.
template <class T, bool kAdds>
void follow_argmax(const RoiPlan& plan) {
  const RoiLevel& level = plan.levels[0];
  const int64_t bins = plan.bins(), pixels = level.pixels(), planes = plan.images * plan.channels;
  if (kAdds) prefer_huge_pages(level.data, planes * pixels * sizeof(T));
  const int workers =
      workers_for((planes * pixels + plan.count * plan.channels * bins) * sizeof(T));
  parallel_for(planes, workers, [&](int64_t begin, int64_t end, int) {
    for (int64_t number = begin; number < end; ++number) {
      const int64_t image = number / plan.channels, channel = number % plan.channels;
      T* const plane = level.plane<T>(image, channel);
      if (kAdds) std::fill_n(plane, pixels, T{0});
      for (int64_t box = image ? plan.runs.ends[image - 1] : 0; box < plan.runs.ends[image];
           ++box) {
        const int64_t first = (box * plan.channels + channel) * bins;
        T* const pooled = reinterpret_cast<T*>(plan.pooled) + first;
        for (int64_t bin = 0; bin < bins; ++bin) {
          const int64_t place = plan.argmax[first + bin];
          const bool is_pixel = place >= 0 && place < pixels;
          if (!kAdds) pooled[bin] = is_pixel ? plane[place] : 0;
          if (kAdds && is_pixel) plane[place] += pooled[bin];
        }
      }
    }
  });
}

}  // namespace

void CpuDevice::roi_align(const RoiPlan& plan) {
  with_bins(*this, plan, [&](auto* pooled) { align<false>(*this, plan, pooled); });
}

void CpuDevice::roi_align_grad(const RoiPlan& plan) {
  with_bins(*this, plan, [&](auto* pooled) { align<true>(*this, plan, pooled); });
}

void CpuDevice::roi_pool(const RoiPlan& plan) {
  with_bins(*this, plan, [&](auto* pooled) { pool(*this, plan, pooled); });
}

void CpuDevice::add_at_argmax(const RoiPlan& plan) {
  (plan.dtype == DType::kFloat32 ? follow_argmax<float, true> : follow_argmax<double, true>)(plan);
}

void CpuDevice::take_at_argmax(const RoiPlan& plan) {
  (plan.dtype == DType::kFloat32 ? follow_argmax<float, false>
                                 : follow_argmax<double, false>)(plan);
}

}  // namespace safeops::cpu
