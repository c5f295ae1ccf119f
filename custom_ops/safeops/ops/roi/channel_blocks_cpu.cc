#include "safeops/ops/roi/channel_blocks_cpu.h"

#include "safeops/cpu/memory.h"
#include "safeops/cpu/parallel.h"
#include "safeops/kernels/copy/transpose_cpu.h"

namespace safeops::cpu {
namespace {

// to[row * row_step + column] = from[column * column_step + row]
template <class T>
void transpose(const T* from, int64_t column_step, T* to, int64_t row_step, int64_t rows,
               int64_t columns) {
  dispatch([=](auto simd) {
    using Micro = MicroTile<decltype(simd), sizeof(T)>;
    if (rows < Micro::kRows || columns < Micro::kColumns) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i) to[row * row_step + i] = from[i * column_step + row];
      }
      return;
    }
    // The last tile along each axis overlaps the one before it.
    for (int64_t left = 0; left < columns; left += Micro::kColumns) {
      const int64_t column = min_of(left, columns - Micro::kColumns);
      for (int64_t top = 0; top < rows; top += Micro::kRows) {
        const int64_t row = min_of(top, rows - Micro::kRows);
        Micro::transpose(reinterpret_cast<const char*>(from + column * column_step + row),
                         column_step * sizeof(T),
                         reinterpret_cast<char*>(to + row * row_step + column),
                         row_step * sizeof(T));
      }
    }
  });
}

template <class T>
void prefetch_all(const T* data, int64_t count) {
  const auto* const first = reinterpret_cast<const char*>(data);
  const int64_t bytes = count * sizeof(T);
  for (int64_t at = 0; at < bytes; at += kLineBytes) prefetch(first, at);
  prefetch(first, bytes - 1);
}

}  // namespace

template <class T>
ChannelBlocks<T>::ChannelBlocks(Device& device, const RoiPlan& plan)
    : device_(device),
      plan_(plan),
      boxes_(device.scratch<PlacedBox<T>>(plan.count)),
      map_of_(device.scratch<int64_t>(plan.count)),
      order_(device.scratch<int32_t>(plan.count)),
      maps_(plan.images * plan.assignment.levels()) {
  // A counting sort by map, in which `end` first counts the boxes.
  const int levels = plan.assignment.levels();
  for (int64_t image = 0, row = 0; image < plan.images; ++image) {
    for (; row < plan.runs.ends[image]; ++row) {
      boxes_[row] = plan.place<T>(row);
      ++maps_[map_of_[row] = image * levels + boxes_[row].level].end;
    }
  }
  int64_t before = 0;
  for (Map& map : maps_) {
    map.first = before;
    before += std::exchange(map.end, before);
  }
  for (int32_t row = 0; row < plan.count; ++row) order_[maps_[map_of_[row]].end++] = row;
}

template <class T>
void ChannelBlocks<T>::cover(int64_t box, Interval<int> rows, Interval<int> columns) {
  if (rows.low >= rows.high || columns.low >= columns.high) return;
  covered_pixels_ += double(rows.high - rows.low) * (columns.high - columns.low);
  if (plan_.channels < kWide / 2) return;
  // Patches of the same rows that meet in a chunk become one.
  columns = {columns.low / kChunk, static_cast<int>(ceil_div(columns.high, kChunk))};
  if (!patches_.empty()) {
    Patch& last = patches_.back();
    if (last.map == map_of_[box] && last.rows.low == rows.low && last.rows.high == rows.high &&
        columns.low <= last.chunks.high && last.chunks.low <= columns.high) {
      last.chunks = {min_of(last.chunks.low, columns.low), max_of(last.chunks.high, columns.high)};
      return;
    }
  }
  patches_.push_back({map_of_[box], rows, columns});
}

template <class T>
bool ChannelBlocks<T>::is_in_place() const {
  const auto has_dense_rows = [](const RoiLevel& level) {
    return level.width <= 1 || level.column_step == 1;
  };
  return width_of(plan_.dtype) == sizeof(T) &&
         std::all_of(std::begin(plan_.levels), std::end(plan_.levels), has_dense_rows);
}

// Compares rough counts of cycles for one block's channels.
template <class T>
bool ChannelBlocks<T>::pays_to_transpose() const {
  double all_chunks = 0, covered_chunks = 0;
  for (size_t i = 0; i < maps_.size(); ++i) {
    const RoiLevel& level = plan_.levels[i % plan_.assignment.levels()];
    if (maps_[i].first < maps_[i].end) all_chunks += double(level.pixels()) / kChunk;
  }
  for (const Patch& patch : patches_) {
    covered_chunks +=
        double(patch.rows.high - patch.rows.low) * (patch.chunks.high - patch.chunks.low);
  }
  const double one_lane = 5 * covered_pixels_ + 10.0 * double(plan_.count) * plan_.bins();
  const double transposing = 300 * min_of(covered_chunks, all_chunks) + all_chunks / 2;
  return transposing + 2 * one_lane < one_lane * double(min_of<int64_t>(plan_.channels, kWide));
}

// Makes dense copies in type T, which narrow blocks can read in place.
template <class T>
void ChannelBlocks<T>::stage_levels() {
  const DType dtype = sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  for (RoiLevel& level : plan_.levels) {
    if (level.pixels() == 0) continue;
    const View given{level.data,
                     plan_.dtype,
                     {plan_.images, plan_.channels, level.height, level.width},
                     {level.image_step, level.channel_step, level.row_step, level.column_step}};
    level = RoiLevel::of(device_.dense_as(given, dtype), level.scale);
  }
  plan_.dtype = dtype;
}

// If the blocks are to be wide, also marks the chunks that their canvases need.
template <class T>
void ChannelBlocks<T>::choose_width() {
  if (plan_.channels < kWide / 2) {
    if (!is_in_place()) stage_levels();
    return;
  }
  if (is_in_place() && !pays_to_transpose()) return;
  is_wide_ = true;
  for (const Patch& patch : patches_) {
    Map& map = maps_[patch.map];
    const RoiLevel& level = plan_.levels[patch.map % plan_.assignment.levels()];
    const int64_t chunks = ceil_div(level.width, kChunk);
    if (!map.covered) {
      map.covered = device_.scratch<uint8_t>(level.height * chunks);
      std::fill_n(map.covered, level.height * chunks, 0);
      map.rows = patch.rows;
    }
    map.rows = {min_of(map.rows.low, patch.rows.low), max_of(map.rows.high, patch.rows.high)};
    for (int64_t row = patch.rows.low; row < patch.rows.high; ++row) {
      uint8_t* const marks = map.covered + row * chunks;
      std::fill(marks + patch.chunks.low, marks + patch.chunks.high, 1);
    }
  }
}

template <class T>
void ChannelBlocks<T>::for_each_run(const Block& block,
                                    FunctionRef<void(int64_t, int, int, bool)> body) const {
  const int width = block.level.width, chunks = static_cast<int>(ceil_div(width, kChunk));
  for (int64_t row = block.map.rows.low; row < block.map.rows.high; ++row) {
    const uint8_t* const covered = block.map.covered + row * chunks;
    for (int first = 0, end = 0; first < chunks; first = end) {
      while (end < chunks && covered[end] == covered[first]) ++end;
      body(row, first * kChunk, min_of(end * kChunk, width), covered[first]);
    }
  }
}

// A block belongs to one thread, which takes its boxes in order. So sums do not depend on threads.
template <class T>
void ChannelBlocks<T>::for_each_block(bool writes, FunctionRef<void(const Block&, Visit)> body) {
  const int levels = plan_.assignment.levels();
  std::vector<int64_t> wanted;
  int64_t canvas_pixels = 0;
  double work = covered_pixels_ + double(plan_.count) * plan_.bins();
  for (size_t i = 0; i < maps_.size(); ++i) {
    const int64_t pixels = plan_.levels[i % levels].pixels();
    if (writes ? pixels > 0 : maps_[i].first < maps_[i].end) wanted.push_back(i);
    if (maps_[i].covered) canvas_pixels = max_of(canvas_pixels, pixels);
    if (writes) work += double(pixels);
  }
  const auto maps = static_cast<int64_t>(wanted.size());
  const int64_t tasks = maps * ceil_div(plan_.channels, kWide);
  const auto bytes = static_cast<int64_t>(min_of(work * double(plan_.channels) * sizeof(T), 1e15));
  const int workers = static_cast<int>(min_of<int64_t>(workers_for(bytes), tasks));
  const int64_t room = (plan_.bins() + canvas_pixels) * kWide;
  T* const rooms = device_.scratch<T>(room * workers);

  // Maps differ in size, so each thread's share of the tasks has some blocks of each.
  parallel_for(tasks, workers, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t number = wanted[task % maps], channel = task / maps * kWide;
      const Block block{plan_.levels[number % levels], maps_[number], number / levels};
      T* const bins = rooms + room * worker;
      Visit visit{0,
                  channel,
                  static_cast<int>(min_of<int64_t>(kWide, plan_.channels - channel)),
                  bins + int64_t{plan_.bins()} * kWide,
                  int64_t{block.level.width} * kWide,
                  bins,
                  block.level.channel_step,
                  plan_.bins()};
      if (!is_wide()) {
        visit.canvas = block.level.template plane<T>(block.image, channel);
        visit.pitch = block.level.row_step;
      }
      body(block, visit);
    }
  });
}

template <class T>
void ChannelBlocks<T>::fill_canvas(const Block& block, const Visit& visit) const {
  const RoiLevel& level = block.level;
  for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
    if (!is_covered) return;
    T* const to = visit.canvas + row * visit.pitch + int64_t{first} * kWide;
    const int64_t count = end - first, start = row * level.row_step + first * level.column_step;
    // Stale bits in the spare lanes could be subnormal numbers, which are slow.
    if (visit.channels < kWide) std::fill_n(to, count * kWide, T{0});
    with_float_type(plan_.dtype, [&](auto tag) {
      using Element = typename decltype(tag)::Type;
      if constexpr (std::is_same_v<Arithmetic<Element>, T>) {
        const Element* const from = level.plane<Element>(block.image, visit.first_channel) + start;
        if constexpr (std::is_same_v<Element, T>) {
          if (level.column_step == 1) {
            return transpose(from, level.channel_step, to, kWide, count, visit.channels);
          }
        }
        for (int64_t i = 0; i < count; ++i) {
          const Element* const pixel = from + i * level.column_step;
          for (int lane = 0; lane < visit.channels; ++lane) {
            to[i * kWide + lane] = convert<T>(pixel[lane * level.channel_step]);
          }
        }
      }
    });
  });
}

template <class T>
int64_t ChannelBlocks<T>::place_of_bins(int64_t box, const Visit& visit) const {
  return (box * plan_.channels + visit.first_channel) * plan_.bins();
}

template <class T>
void ChannelBlocks<T>::read_maps(T* pooled, Kernel kernel) {
  const int64_t bins = plan_.bins();
  choose_width();
  // A result that comes from Paddle's allocator has not asked for them.
  if (pooled) prefer_huge_pages(pooled, plan_.count * plan_.channels * bins * sizeof(T));
  for_each_block(false, [&](const Block& block, Visit visit) {
    const bool is_staged = is_wide() || !pooled;
    if (block.map.covered) fill_canvas(block, visit);
    for (int64_t i = block.map.first; i < block.map.end; ++i) {
      visit.box = order_[i];
      T* const to = pooled ? pooled + place_of_bins(visit.box, visit) : nullptr;
      if (!is_staged) visit.bins = to;
      if (is_staged && to) prefetch_all(to, visit.channels * bins);
      std::fill_n(visit.bins, bins * (is_staged ? kWide : visit.channels), T{0});
      kernel(visit);
      if (is_staged && to) transpose<T>(visit.bins, kWide, to, bins, visit.channels, bins);
    }
  });
}

template <class T>
void ChannelBlocks<T>::write_maps(const T* pooled, Kernel kernel) {
  const int64_t bins = plan_.bins();
  choose_width();
  for (const RoiLevel& level : plan_.levels) {
    prefer_huge_pages(level.data, plan_.images * plan_.channels * level.pixels() * sizeof(T));
  }
  for_each_block(true, [&](const Block& block, Visit visit) {
    const RoiLevel& level = block.level;
    T* const planes = level.plane<T>(block.image, visit.first_channel);
    const auto on_canvas = [&](int64_t row, int64_t column) {
      return visit.canvas + row * visit.pitch + column * kWide;
    };
    if (block.map.covered) {
      for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
        if (is_covered) std::fill(on_canvas(row, first), on_canvas(row, end), T{0});
      });
    } else {
      std::fill_n(planes, visit.channels * level.pixels(), T{0});
    }

    std::fill_n(visit.bins, bins * kWide, T{0});  // for the spare lanes
    for (int64_t i = block.map.first; i < block.map.end; ++i) {
      visit.box = order_[i];
      const T* const from = pooled + place_of_bins(visit.box, visit);
      if (is_wide()) {
        transpose(from, bins, visit.bins, kWide, bins, visit.channels);
      } else {
        visit.bins = const_cast<T*>(from);
      }
      if (i + 1 < block.map.end) {
        prefetch_all(pooled + place_of_bins(order_[i + 1], visit), visit.channels * bins);
      }
      kernel(visit);
    }

    if (!block.map.covered) return;
    for (int lane = 0; lane < visit.channels; ++lane) {
      T* const plane = planes + lane * level.channel_step;
      std::fill(plane, plane + block.map.rows.low * level.row_step, T{0});
      std::fill(plane + block.map.rows.high * level.row_step, plane + level.pixels(), T{0});
    }
    for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
      T* const to = planes + row * level.row_step + first;
      if (is_covered) {
        return transpose<T>(on_canvas(row, first), kWide, to, level.channel_step, visit.channels,
                            end - first);
      }
      for (int lane = 0; lane < visit.channels; ++lane) {
        std::fill_n(to + lane * level.channel_step, end - first, T{0});
      }
    });
  });
}

template class ChannelBlocks<float>;
template class ChannelBlocks<double>;

}  // namespace safeops::cpu
