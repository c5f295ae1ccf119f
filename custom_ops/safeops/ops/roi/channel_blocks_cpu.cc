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
  dispatch<Isa::kAvx2>([=](auto simd) {
    using Micro = MicroTile<decltype(simd), sizeof(T)>;
    if (rows < Micro::kRows || columns < Micro::kColumns) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < columns; ++i) to[row * row_step + i] = from[i * column_step + row];
      }
      return;
    }
    // The last tile along each axis overlaps the one before it.
    for (int64_t left = 0; left < columns; left += Micro::kColumns) {
      const int64_t column = lesser(left, columns - Micro::kColumns);
      for (int64_t top = 0; top < rows; top += Micro::kRows) {
        const int64_t row = lesser(top, rows - Micro::kRows);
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
  for (int64_t at = 0; at < count * int64_t{sizeof(T)}; at += kLineBytes) {
    prefetch(reinterpret_cast<const char*>(data), at);
  }
}

}  // namespace

template <class T>
ChannelBlocks<T>::ChannelBlocks(Device& device, const RoiPlan& plan)
    : device_(device),
      plan_(plan),
      lanes_(plan.channels >= kWide / 2 ? kWide : 1),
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
  for (size_t i = 0; i < maps_.size(); ++i) {
    Map& map = maps_[i];
    const RoiLevel& level = plan.levels[i % levels];
    if (map.end > 0 && needs_canvas(level)) {
      const int64_t chunks = level.height * ceil_div(level.width, kChunk);
      std::fill_n(map.covered = device.scratch<uint8_t>(chunks), chunks, 0);
    }
    map.first = before;
    before += std::exchange(map.end, before);
  }
  for (int32_t row = 0; row < plan.count; ++row) order_[maps_[map_of_[row]].end++] = row;
}

template <class T>
bool ChannelBlocks<T>::needs_canvas(const RoiLevel& level) const {
  return level.pixels() > 0 &&
         (is_wide() || width_of(plan_.dtype) != sizeof(T) || level.column_step != 1);
}

template <class T>
void ChannelBlocks<T>::cover(int64_t box, Interval<int> rows, Interval<int> columns) {
  if (rows.low >= rows.high || columns.low >= columns.high) return;
  covered_pixels_ += int64_t{rows.high - rows.low} * (columns.high - columns.low);
  uint8_t* const covered = maps_[map_of_[box]].covered;
  if (!covered) return;
  const int64_t chunks = ceil_div(plan_.levels[boxes_[box].level].width, kChunk);
  for (int64_t row = rows.low; row < rows.high; ++row) {
    std::fill(covered + row * chunks + columns.low / kChunk,
              covered + row * chunks + ceil_div(columns.high, kChunk), 1);
  }
}

template <class T>
void ChannelBlocks<T>::for_each_run(const Block& block,
                                    FunctionRef<void(int64_t, int, int, bool)> body) const {
  const int width = block.level.width, chunks = static_cast<int>(ceil_div(width, kChunk));
  for (int64_t row = 0; row < block.level.height; ++row) {
    const uint8_t* const covered = block.map.covered + row * chunks;
    for (int first = 0, end = 0; first < chunks; first = end) {
      while (end < chunks && covered[end] == covered[first]) ++end;
      body(row, first * kChunk, lesser(end * kChunk, width), covered[first]);
    }
  }
}

// A block belongs to one thread, which takes its boxes in order. So sums do not depend on threads.
template <class T>
void ChannelBlocks<T>::for_each_block(bool writes, FunctionRef<void(const Block&, Visit)> body) {
  const int levels = plan_.assignment.levels();
  std::vector<int64_t> wanted;
  int64_t canvas_pixels = 0;
  double work = double(covered_pixels_) + double(plan_.count) * plan_.bins();
  for (size_t i = 0; i < maps_.size(); ++i) {
    const int64_t pixels = plan_.levels[i % levels].pixels();
    if (writes ? pixels > 0 : maps_[i].first < maps_[i].end) wanted.push_back(i);
    if (maps_[i].covered) canvas_pixels = greater(canvas_pixels, pixels);
    if (writes) work += double(pixels);
  }
  const auto maps = static_cast<int64_t>(wanted.size());
  const int64_t tasks = maps * ceil_div(plan_.channels, lanes_);
  const auto bytes = static_cast<int64_t>(lesser(work * double(plan_.channels) * sizeof(T), 1e15));
  const int workers = static_cast<int>(lesser<int64_t>(workers_for(bytes), tasks));
  // In whole cache lines, so that threads share none.
  const int64_t room = ceil_div((canvas_pixels + plan_.bins()) * lanes_, kWide) * kWide;
  T* const rooms = device_.scratch<T>(room * workers);

  // Maps differ in size, so each thread's share of the tasks has some blocks of each.
  parallel_for(tasks, workers, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t number = wanted[task % maps], channel = task / maps * lanes_;
      const Block block{plan_.levels[number % levels], maps_[number], number / levels};
      T* const bins = rooms + room * worker;
      Visit visit{0,
                  channel,
                  static_cast<int>(lesser<int64_t>(lanes_, plan_.channels - channel)),
                  bins + int64_t{plan_.bins()} * lanes_,
                  int64_t{block.level.width} * lanes_,
                  bins};
      if (!block.map.covered) {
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
  const int lanes = lanes_;
  for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
    if (!is_covered) return;
    T* const to = visit.canvas + row * visit.pitch + int64_t{first} * lanes;
    const int64_t count = end - first, start = row * level.row_step + first * level.column_step;
    // Stale bits in the spare lanes could be subnormal numbers, which are slow.
    if (visit.channels < lanes) std::fill_n(to, count * lanes, T{0});
    with_float_type(plan_.dtype, [&](auto tag) {
      using Element = typename decltype(tag)::Type;
      if constexpr (std::is_same_v<Arithmetic<Element>, T>) {
        const Element* const from = level.plane<Element>(block.image, visit.first_channel) + start;
        if constexpr (std::is_same_v<Element, T>) {
          if (level.column_step == 1) {
            return transpose(from, level.channel_step, to, lanes, count, visit.channels);
          }
        }
        for (int64_t i = 0; i < count; ++i) {
          const Element* const pixel = from + i * level.column_step;
          for (int lane = 0; lane < visit.channels; ++lane) {
            to[i * lanes + lane] = convert<T>(pixel[lane * level.channel_step]);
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
  // A result that comes from Paddle's allocator has not asked for them.
  if (pooled) prefer_huge_pages(pooled, plan_.count * plan_.channels * bins * sizeof(T));
  for_each_block(false, [&](const Block& block, Visit visit) {
    if (block.map.covered) fill_canvas(block, visit);
    for (int64_t i = block.map.first; i < block.map.end; ++i) {
      visit.box = order_[i];
      T* const to = pooled ? pooled + place_of_bins(visit.box, visit) : nullptr;
      if (to) prefetch_all(to, visit.channels * bins);
      std::fill_n(visit.bins, bins * lanes_, T{0});
      kernel(visit);
      if (to) transpose<T>(visit.bins, lanes_, to, bins, visit.channels, bins);
    }
  });
}

template <class T>
void ChannelBlocks<T>::write_maps(const T* pooled, Kernel kernel) {
  const int64_t bins = plan_.bins();
  for (const RoiLevel& level : plan_.levels) {
    prefer_huge_pages(level.data, plan_.images * plan_.channels * level.pixels() * sizeof(T));
  }
  for_each_block(true, [&](const Block& block, Visit visit) {
    const RoiLevel& level = block.level;
    T* const planes = level.plane<T>(block.image, visit.first_channel);
    const auto on_canvas = [&](int64_t row, int64_t column) {
      return visit.canvas + row * visit.pitch + column * lanes_;
    };
    if (block.map.covered) {
      for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
        if (is_covered) std::fill(on_canvas(row, first), on_canvas(row, end), T{0});
      });
    } else {
      std::fill_n(planes, visit.channels * level.pixels(), T{0});
    }

    std::fill_n(visit.bins, bins * lanes_, T{0});  // for the spare lanes
    for (int64_t i = block.map.first; i < block.map.end; ++i) {
      visit.box = order_[i];
      transpose(pooled + place_of_bins(visit.box, visit), bins, visit.bins, lanes_, bins,
                visit.channels);
      if (i + 1 < block.map.end) {
        prefetch_all(pooled + place_of_bins(order_[i + 1], visit), visit.channels * bins);
      }
      kernel(visit);
    }

    if (!block.map.covered) return;
    for_each_run(block, [&](int64_t row, int first, int end, bool is_covered) {
      T* const to = planes + row * level.row_step + first;
      if (is_covered) {
        return transpose<T>(on_canvas(row, first), lanes_, to, level.channel_step, visit.channels,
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
