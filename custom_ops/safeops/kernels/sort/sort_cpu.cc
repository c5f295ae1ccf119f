// A quicksort that makes the very swaps of std::sort, and so orders ties as that does, but without
// a branch on the data: it first lists the elements on the wrong side of the pivot, then swaps
// them.
#include "safeops/kernels/sort/sort_cpu.h"

#include <algorithm>

#include "safeops/base/rank_key.h"
#include "safeops/cpu/parallel.h"

namespace safeops::cpu {
namespace {

template <class Key>
struct Keyed {
  Key key;
  uint32_t position;

  bool operator<(const Keyed& other) const { return key < other.key; }
};

template <class Key>
class Sorter {
 public:
  using Entry = Keyed<Key>;

  // `lists` has room for two positions for each entry.
  explicit Sorter(uint32_t* lists) : lists_(lists) {}

  void sort(Entry* first, int64_t count) const {
    sort(first, first + count, 2 * (63 - __builtin_clzll(count)));
  }

 private:
  static constexpr int64_t kLongestRun = 16;

  void sort(Entry* first, Entry* end, int depth) const {
    while (end - first > kLongestRun) {
      if (depth-- == 0) return std::partial_sort(first, end, end);
      std::swap(*first, *median(first + 1, first + (end - first) / 2, end - 1));
      Entry* const cut = partition(first, static_cast<uint32_t>(end - first));
      sort(cut, end, depth);
      end = cut;
    }
    sort_run(first, static_cast<int>(end - first));
  }

  static Entry* median(Entry* a, Entry* b, Entry* c) {
    if (*a < *b) return *b < *c ? b : *a < *c ? c : a;
    return *a < *c ? a : *b < *c ? c : b;
  }

  // Hoare's partition around the first entry. Its two scans stop at the entries that are listed.
  Entry* partition(Entry* entries, uint32_t count) const {
    const Key pivot = entries[0].key;
    uint32_t *const high = lists_, *const low = lists_ + count;
    uint32_t highs = 0, lows = 0;
    for (uint32_t i = 1; i < count; ++i) {
      const Key key = entries[i].key;
      high[highs] = low[lows] = i;
      highs += key >= pivot;
      lows += key <= pivot;
    }
    uint32_t swaps = 0, last_swapped = count;
    for (; swaps < highs && swaps < lows && high[swaps] < low[lows - 1 - swaps]; ++swaps) {
      last_swapped = low[lows - 1 - swaps];
      std::swap(entries[high[swaps]], entries[last_swapped]);
    }
    return entries + (swaps < highs ? min_of(high[swaps], last_swapped) : last_swapped);
  }

  // Stable, like the insertions that end std::sort. Each entry counts those that go before it.
  static void sort_run(Entry* entries, int count) {
    Entry given[kLongestRun];
    Key keys[kLongestRun] = {};
    uint32_t places[kLongestRun] = {};
    for (int i = 0; i < count; ++i) keys[i] = (given[i] = entries[i]).key;
    for (int other = 0; other < count; ++other) {
      const Key key = keys[other];
#pragma GCC unroll 1  // or it is unrolled before it can be vectorised
      for (int i = 0; i < kLongestRun; ++i) {
        places[i] += (key < keys[i]) | ((key == keys[i]) & (other < i));
      }
    }
    for (int i = 0; i < count; ++i) entries[places[i]] = given[i];
  }

  uint32_t* lists_;
};

template <class Entry>
void order_ties_by_position(Entry* entries, int64_t count) {
  for (int64_t first = 0, end; first < count; first = end) {
    for (end = first + 1; end < count && entries[end].key == entries[first].key;) ++end;
    if (end - first == 1) continue;
    std::sort(entries + first, entries + end,
              [](const Entry& a, const Entry& b) { return a.position < b.position; });
  }
}

template <class T>
void sort_rows_of(Device& device, const View& x, SortOrder order, T* values, int64_t* positions) {
  using Key = RankKey<T>;
  const int64_t rows = x.shape[0], length = x.shape[1];
  const int workers = int(min_of<int64_t>(workers_for(64 * x.count()), rows));
  auto* const all_entries = device.scratch<Keyed<Key>>(workers * length);
  auto* const lists = device.scratch<uint32_t>(2 * workers * length);
  parallel_for(rows, workers, [&](int64_t begin, int64_t end, int worker) {
    Keyed<Key>* const entries = all_entries + worker * length;
    for (int64_t first = begin * length; first < end * length; first += length) {
      const T* const row = reinterpret_cast<const T*>(x.data) + first;
      for (uint32_t i = 0; i < length; ++i) {
        // A rank key falls as the number rises, and that of NaN wraps around to 0.
        const Key falling = rank_key(row[i]) + 1;
        entries[i] = {order.descending ? falling : ~falling, i};
      }
      Sorter<Key>(lists + 2 * worker * length).sort(entries, length);
      if (order.stable) order_ties_by_position(entries, length);
      for (int64_t i = 0; i < length; ++i) {
        positions[first + i] = entries[i].position;
        values[first + i] = row[entries[i].position];
      }
    }
  });
}

}  // namespace

void sort_rows(Device& device, const View& x, SortOrder order, const View& values,
               const View& positions) {
  auto* const from = reinterpret_cast<int64_t*>(positions.data);
  if (x.dtype == DType::kFloat32) {
    sort_rows_of(device, x, order, reinterpret_cast<float*>(values.data), from);
  } else {
    sort_rows_of(device, x, order, reinterpret_cast<double*>(values.data), from);
  }
}

}  // namespace safeops::cpu
