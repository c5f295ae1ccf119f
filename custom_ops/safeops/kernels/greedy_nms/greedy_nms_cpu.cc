// Greedy NMS over a spatial index. The threshold bounds how far away, and how different in area, a
// suppressing box can be (set_threshold). A candidate searches only the cells within those bounds
// (suppresses), and the grids are fitted to a sample of the kept boxes (fit_grids).
#include "safeops/kernels/greedy_nms/greedy_nms_cpu.h"

#include <algorithm>
#include <cmath>

#include "safeops/cpu/simd.h"

namespace safeops::cpu {
namespace {

// The grids are first fitted when this many boxes are kept, and again each time their number has
// grown by this factor.
constexpr int64_t kFirstFit = 64, kRefitGrowth = 4;
constexpr int64_t kFirstLayers = 1024;  // fewer boxes do not repay searching several layers
constexpr int64_t kBoxesPerCell = 6;    // at least, right after a fit
constexpr int kSampledBoxes = 16;
// A fit has failed if it leaves more than this many pairs in a bucket for each box.
constexpr int64_t kCrowded = 16;
// The steps of a hashed grid, which spread any line or patch of cells evenly over the buckets: 2^32
// over the plastic number, and over its square.
constexpr uint32_t kColumnHash = 0xc13fa9a9, kRowHash = 0x91e10da5;

template <class T>
using Limits = std::numeric_limits<T>;

template <class T>
T centre(T low, T high) {
  return low / 2 + high / 2;
}

// Rises by one each time a positive area grows fourfold.
template <class T>
uint32_t area_class(T box_area) {
  return static_cast<uint32_t>(bit_cast<Word<sizeof(T)>>(box_area) >> Limits<T>::digits);
}

// An estimate, from samples, of the range in which the centres lie along one axis and of a typical
// side. Outliers do not count.
struct Spread {
  double low, length, side;

  template <class T>
  Spread(const Box<T>* samples, T Box<T>::* from, T Box<T>::* to) {
    double centres[kSampledBoxes], sides[kSampledBoxes];
    for (int i = 0; i < kSampledBoxes; ++i) {
      const Box<T>& box = samples[i];
      const bool finite = std::isfinite(box.*to - box.*from);
      centres[i] = finite ? centre(box.*from, box.*to) : 0;
      sides[i] = finite ? box.*to - box.*from : 0;
    }
    std::sort(centres, centres + kSampledBoxes);
    std::sort(sides, sides + kSampledBoxes);
    // Of evenly spread centres, an eighth lies beyond each of these two.
    const double inner = centres[kSampledBoxes - 2] - centres[1];
    low = centres[1] - inner / 6;
    length = inner * 4 / 3;
    side = sides[kSampledBoxes / 2];
  }

  // Cells much narrower than a box's reach would only add steps.
  double useful_cells(double reach_per_side) const {
    const double cells = length / (max_of(side, 0.0) * reach_per_side);
    return cells >= 1 ? min_of(cells, 1e9) : 1;
  }
};

}  // namespace

// The cell number never falls as the centre rises. Correctness needs nothing more of the grid, so a
// poor fit costs only time.
template <class T>
auto GreedyNms<T>::Axis::cell_of(T centre) const -> Cell {
  return static_cast<Cell>(min_of(max_of(T{0}, (centre - origin) * cells_per_unit), T(cells - 1)));
}

template <class T>
uint32_t GreedyNms<T>::Grid::bucket_of(Cell column, Cell row) const {
  if (!is_hashed) return static_cast<uint32_t>(first_bucket + row * x.cells + column);
  const uint32_t hash = uint32_t(column) * kColumnHash + uint32_t(row) * kRowHash;
  return first_bucket + static_cast<uint32_t>(uint64_t{hash} * buckets >> 32);
}

// The cells that can hold the centre of a box that suppresses one with this side.
template <class T>
auto GreedyNms<T>::Axis::cells_in_reach(T low, T high, T pixel, T reach_per_side) const
    -> Interval<Cell> {
  if (cells == 1) return {0, 0};
  const T side = high - low + pixel, middle = centre(low, high);
  const T touching = (side + longest) * T(0.501);
  const T rounding = std::abs(middle) * (4 * Limits<T>::epsilon()) + Limits<T>::min();
  const T reach = min_of(touching, side * reach_per_side) + rounding;
  return {cell_of(middle - reach), cell_of(middle + reach)};
}

template <class T>
GreedyNms<T>::GreedyNms(Device& device, int64_t capacity, const NmsRule<T>& rule)
    : rule_(rule),
      capacity_(capacity),
      boxes_(device.scratch<Box<T>>(capacity)),
      groups_(device.scratch<Group>(most_groups(rule.compares() ? capacity : 0))),
      links_(device.scratch<Link>(most_groups(rule.compares() ? capacity : 0))) {
  clear();
}

template <class T>
int64_t GreedyNms<T>::most_groups(int64_t capacity) {
  const int64_t buckets = capacity > kFirstFit ? capacity / kBoxesPerCell + kLayers : 1;
  return buckets + capacity / kGroupSize;
}

template <class T>
void GreedyNms<T>::clear() {
  size_ = 0;
  // Under a negative threshold even boxes far apart suppress each other, so one bucket holds all.
  refit_size_ = rule_.threshold >= 0 ? kFirstFit : INT64_MAX;
  refit_pairs_ = INT64_MAX;
  set_threshold(rule_.threshold);
  layers_ = 1;
  grids_[0] = {};
  rebuild();
}

// Works out the search bounds. If two boxes have an IoU above t, each area is more than t times the
// other. Their sides along each axis also have an IoU above t, so the centres are less than (1 - t)
// / 2t of either side apart. The margin in `sure` covers rounding.
template <class T>
void GreedyNms<T>::set_threshold(T threshold) {
  threshold_ = threshold;
  const T sure = min_of(threshold, T{1}) * T(0.999) - T(1e-6);
  least_area_ = max_of(sure, T{0});
  most_area_ = 1 / least_area_;
  reach_per_side_ = sure > 0 ? (1 - sure) / (2 * sure) : Limits<T>::infinity();
}

template <class T>
uint64_t GreedyNms<T>::add_candidates(const Box<T>* boxes, int64_t count) {
  uint64_t kept = 0;
  dispatch([&](auto) {
    for (int64_t i = 0; i < count && !full(); ++i) {
      if (rule_.compares()) {
        if (indexed_ >= refit_size_ || pairs_ >= refit_pairs_) fit_grids();
        // Suppressed boxes are skipped in a loop of their own, which stores nothing and so keeps
        // the grid in registers.
        while (suppresses(boxes[i])) {
          if (++i == count) return;
        }
        if (!is_inert(boxes[i])) insert(boxes[i]);
        if (rule_.adapt(threshold_) != threshold_) set_threshold(rule_.adapt(threshold_));
      }
      boxes_[size_++] = boxes[i];
      kept |= uint64_t{1} << i;
    }
  });
  return kept;
}

// Whether the box can neither suppress nor be suppressed, like the zero boxes that pad a batch. Its
// IoU with any other is NaN, or it is 0 and the threshold is not negative. Any number of these may
// lie in one place, so they stay out of the grids.
template <class T>
bool GreedyNms<T>::is_inert(const Box<T>& box) const {
  const T box_area = area(box, rule_.pixel);
  if (rule_.threshold < 0) return box_area != box_area;
  return !((box.x1 <= box.x2) & (box.y1 <= box.y2) & (box_area > 0) &
           (box_area <= Limits<T>::max()));
}

template <class T>
bool GreedyNms<T>::suppresses(const Box<T>& box) const {
  const T pixel = rule_.pixel, box_area = area(box, pixel);
  if (indexed_ < kFirstFit) return chain_suppresses(0, box, box_area);

  // If an area nearly underflows, its IoU is too inexact for the bounds to hold. The search is then
  // limited only by the need for the boxes to touch.
  const bool bounded = box_area >= Limits<T>::min() * T(0x1p30);
  if (!(bounded & (box_area <= Limits<T>::max())) && is_inert(box)) return false;
  const T reach_per_side = bounded ? reach_per_side_ : Limits<T>::infinity();
  const uint32_t first = area_class(box_area * least_area_);
  const uint32_t span = bounded ? area_class(box_area * most_area_) - first : kLayers;

  for (uint32_t step = 0; step <= min_of(span, layers_ - 1); ++step) {
    const Grid& grid = grids_[(first + step) & (layers_ - 1)];
    const Interval<Cell> columns = grid.x.cells_in_reach(box.x1, box.x2, pixel, reach_per_side);
    const Interval<Cell> rows = grid.y.cells_in_reach(box.y1, box.y2, pixel, reach_per_side);
    if (__builtin_expect(grid.is_hashed, false)) {
      if (hashed_suppresses(grid, columns, rows, box, box_area)) return true;
      continue;
    }
    for (Cell row = rows.low; row <= rows.high; ++row) {
      for (Cell column = columns.low; column <= columns.high; ++column) {
        if (chain_suppresses(grid.bucket_of(column, row), box, box_area)) return true;
      }
    }
  }
  return false;
}

template <class T>
bool GreedyNms<T>::hashed_suppresses(const Grid& grid, Interval<Cell> columns, Interval<Cell> rows,
                                     const Box<T>& box, T box_area) const {
  if (columns.low > columns.high || rows.low > rows.high) return false;  // an inverted box
  // A large box may reach more cells than there are buckets, and then takes each bucket once.
  const double cells = double(columns.high - columns.low + 1) * double(rows.high - rows.low + 1);
  Cell column = columns.low, row = rows.low;
  for (uint32_t i = 0; i < min_of<double>(cells, grid.buckets); ++i) {
    const uint32_t bucket =
        cells < grid.buckets ? grid.bucket_of(column, row) : grid.first_bucket + i;
    if (chain_suppresses(bucket, box, box_area)) return true;
    if (column++ == columns.high) column = columns.low, ++row;
  }
  return false;
}

template <class T>
bool GreedyNms<T>::chain_suppresses(uint32_t bucket, const Box<T>& box, T box_area) const {
  const T pixel = rule_.pixel, threshold = threshold_;
  uint32_t number = bucket;
  do {
    const Group& group = groups_[number];
    Word<sizeof(T)> any = 0;
#pragma GCC unroll 1  // unrolled first, it would not be vectorised
    for (int i = 0; i < kGroupSize; ++i) {
      const Box<T> kept{group.x1[i], group.y1[i], group.x2[i], group.y2[i]};
      any |= intersection_over_union(box, box_area, kept, group.area[i], pixel) > threshold;
    }
    if (any) return true;
    number = links_[number].next;
  } while (number != 0);
  return false;
}

template <class T>
uint32_t GreedyNms<T>::layer_of(T box_area) const {
  return area_class(box_area) & (layers_ - 1);
}

template <class T>
void GreedyNms<T>::open_group() {
  // A NaN area never suppresses, so a partly filled group needs no special case.
  Group& group = groups_[group_count_];
  for (int i = 0; i < kGroupSize; ++i) {
    group.x1[i] = group.y1[i] = group.x2[i] = group.y2[i] = group.area[i] = Limits<T>::quiet_NaN();
  }
  links_[group_count_] = {0, group_count_, 0};
  ++group_count_;
}

template <class T>
void GreedyNms<T>::insert(const Box<T>& box) {
  const T box_area = area(box, rule_.pixel);
  Grid& grid = grids_[layer_of(box_area)];
  Link& bucket = links_[grid.bucket_of(grid.x.cell_of(centre(box.x1, box.x2)),
                                       grid.y.cell_of(centre(box.y1, box.y2)))];
  const uint32_t slot = bucket.size % kGroupSize;
  if (slot == 0 && bucket.size > 0) {
    links_[bucket.last].next = group_count_;
    bucket.last = group_count_;
    open_group();
  }
  ++indexed_;
  pairs_ += bucket.size;
  grid.pairs += bucket.size++;
  Group& group = groups_[bucket.last];
  group.x1[slot] = box.x1;
  group.y1[slot] = box.y1;
  group.x2[slot] = box.x2;
  group.y2[slot] = box.y2;
  group.area[slot] = box_area;
  grid.x.longest = max_of(grid.x.longest, box.x2 - box.x1 + rule_.pixel);
  grid.y.longest = max_of(grid.y.longest, box.y2 - box.y1 + rule_.pixel);
}

template <class T>
void GreedyNms<T>::Grid::fit(const Box<T>* samples, int64_t boxes, T reach_per_side) {
  const Spread across(samples, &Box<T>::x1, &Box<T>::x2), down(samples, &Box<T>::y1, &Box<T>::y2);
  const auto most = static_cast<int>(min_of<int64_t>(boxes / kBoxesPerCell, kMostCells));
  const double columns = across.useful_cells(reach_per_side);
  const double rows = down.useful_cells(reach_per_side);
  const double shrink = min_of(std::sqrt(most / (columns * rows)), 1.0);

  const auto axis = [](const Spread& spread, double wanted, int room) {
    const int cells = std::clamp(static_cast<int>(wanted + 0.5), 1, room);
    const auto origin = static_cast<T>(spread.low), scale = static_cast<T>(cells / spread.length);
    return std::isfinite(origin) && std::isnormal(scale) ? Axis{origin, scale, cells} : Axis{};
  };
  x = axis(across, columns * shrink, most);
  y = axis(down, rows, most / int(x.cells));
  buckets = static_cast<uint32_t>(x.cells * y.cells);
}

// Makes the cells twice as wide as a box's reach, unless they are not much larger than that.
// Returns whether it did.
template <class T>
bool GreedyNms<T>::Grid::hash_finely(const Box<T>* samples, int64_t boxes, T reach_per_side) {
  const Spread across(samples, &Box<T>::x1, &Box<T>::x2), down(samples, &Box<T>::y1, &Box<T>::y2);
  const auto axis = [&](const Spread& spread) {
    const double cell = 2 * spread.side * reach_per_side;
    const auto origin = static_cast<T>(spread.low - cell * (kMostCells / 2)), scale = T(1 / cell);
    return std::isfinite(origin) && std::isnormal(scale) && scale > 0
               ? Axis{origin, scale, kMostCells}
               : Axis{};
  };
  const Axis fine_x = axis(across), fine_y = axis(down);
  if (fine_x.cells_per_unit <= 2 * x.cells_per_unit &&
      fine_y.cells_per_unit <= 2 * y.cells_per_unit) {
    return false;
  }
  x = fine_x;
  y = fine_y;
  is_hashed = true;
  buckets = static_cast<uint32_t>(boxes / kBoxesPerCell);
  return true;
}

template <class T>
__attribute__((noinline)) void GreedyNms<T>::fit_grids() {
  layers_ = indexed_ >= kFirstLayers ? kLayers : 1;
  const auto layer = [this](int64_t i) { return layer_of(area(boxes_[i], rule_.pixel)); };
  int64_t sizes[kLayers] = {}, seen[kLayers] = {}, taken[kLayers] = {};
  for (int64_t i = 0; i < size_; ++i) sizes[layer(i)] += !is_inert(boxes_[i]);
  Box<T> samples[kLayers][kSampledBoxes];
  for (int64_t i = 0; i < size_; ++i) {
    if (is_inert(boxes_[i])) continue;
    const uint32_t l = layer(i);
    if (seen[l]++ * kSampledBoxes >= taken[l] * sizes[l]) samples[l][taken[l]++] = boxes_[i];
  }
  const T reach = min_of(reach_per_side_, T{1});
  for (uint32_t l = 0; l < layers_; ++l) {
    grids_[l] = {};
    if (taken[l] == kSampledBoxes) grids_[l].fit(samples[l], sizes[l], reach);
  }
  rebuild();

  bool has_changed = false;
  for (uint32_t l = 0; l < layers_; ++l) {
    const bool is_crowded = grids_[l].pairs > kCrowded * sizes[l];
    has_changed |= is_crowded && grids_[l].hash_finely(samples[l], sizes[l], reach);
  }
  if (has_changed) rebuild();
  // If the boxes go on as they began, their pairs grow with the square of their number.
  refit_size_ = indexed_ * kRefitGrowth;
  const int64_t expected = min_of(pairs_, INT64_MAX / 64) * kRefitGrowth * kRefitGrowth;
  refit_pairs_ = 2 * max_of(expected, kCrowded * refit_size_);
}

template <class T>
void GreedyNms<T>::rebuild() {
  group_count_ = 0;
  indexed_ = pairs_ = 0;
  for (uint32_t l = 0; l < layers_; ++l) {
    grids_[l].first_bucket = group_count_;
    grids_[l].pairs = 0;
    for (uint32_t i = 0; i < grids_[l].buckets; ++i) open_group();
  }
  for (int64_t i = 0; i < size_; ++i) {
    if (!is_inert(boxes_[i])) insert(boxes_[i]);
  }
}

template class GreedyNms<float>;
template class GreedyNms<double>;

}  // namespace safeops::cpu
