// Narrow parts share the cache lines of the whole. So all of them move a band of rows while that is
// in cache, and the whole passes through memory once and not once for each part.
#include "safeops/kernels/copy/join_cpu.h"

#include "safeops/cpu/parallel.h"

namespace safeops::cpu {
namespace {

constexpr int64_t kBandBytes = 128 << 10;
// With fewer rows, setting a copy up takes as long as making it.
constexpr int64_t kFewestBandRows = 64;

void move_columns(const std::vector<JoinedPart>& parts, const View& whole, bool joins) {
  const int64_t rows = whole.shape[0], width = whole.width(), pitch = whole.shape[1] * width;
  const auto move_rows = [&](int64_t first, int64_t count, int workers) {
    char* place = whole.data + first * pitch;
    for (const auto& [data, columns] : parts) {
      const int64_t bytes = columns * width;
      char* const joined = std::exchange(place, place + bytes);
      if (!data) continue;
      char* const apart = data + first * bytes;
      Walk<2> walk;
      walk.append({count, {joins ? bytes : pitch, joins ? pitch : bytes}});
      walk.append({columns, {width, width}});
      copy({walk, joins ? apart : joined, joins ? joined : apart, int(width)},
           min_of(workers, workers_for(2 * count * bytes)));
    }
  };
  const int workers = workers_for(2 * rows * pitch);
  const int64_t band = max_of(kFewestBandRows, kBandBytes / pitch);
  if (rows < 2 * workers * band) return move_rows(0, rows, workers);
  parallel_for(ceil_div(rows, band), workers, [&](int64_t begin, int64_t end, int) {
    for (int64_t i = begin; i < end; ++i) move_rows(i * band, min_of(band, rows - i * band), 1);
  });
}

}  // namespace

void join_columns(const std::vector<JoinedPart>& parts, const View& whole) {
  move_columns(parts, whole, true);
}

void split_columns(const View& whole, const std::vector<JoinedPart>& parts) {
  move_columns(parts, whole, false);
}

}  // namespace safeops::cpu
