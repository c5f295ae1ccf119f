// A quicksort that makes the very swaps of std::sort, and so orders ties as that does, but without
// a branch on the data: it first lists the elements on the wrong side of the pivot, then swaps
// them. Selection follows std::nth_element and std::partial_sort in the same way.
#include "safeops/kernels/sort/sort_cpu.h"

#include <algorithm>

#include "safeops/base/rank_key.h"
#include "safeops/cpu/parallel.h"
#include "safeops/cpu/simd.h"

namespace safeops::cpu {
namespace {

template <class Key>
struct Keyed {
  Key key;
  uint32_t position;

  bool operator<(const Keyed& other) const { return key < other.key; }
};

// Keys rise in the wanted order. A rank key falls as the number rises, and that of NaN wraps around
// to 0.
template <class T>
Keyed<RankKey<T>> keyed(const T* row, int64_t position, bool descending) {
  const RankKey<T> falling = rank_key(row[position]) + 1;
  return {descending ? falling : ~falling, static_cast<uint32_t>(position)};
}

// Lets an entry into a heap of the best so far, if it beats the worst. The hole that this leaves at
// the top sinks to a leaf, and the entry rises from there.
template <class Entry>
void offer(Entry* heap, int64_t size, Entry entry) {
  if (!(entry < heap[0])) return;
  int64_t hole = 0;
  for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
    if (child + 1 < size) child += !(heap[child + 1] < heap[child]);
    heap[hole] = heap[child];
  }
  for (; hole > 0 && heap[(hole - 1) / 2] < entry; hole = (hole - 1) / 2) {
    heap[hole] = heap[(hole - 1) / 2];
  }
  heap[hole] = entry;
}

template <class Key>
class Sorter {
 public:
  using Entry = Keyed<Key>;

  // `lists` has room for two positions for each entry.
  explicit Sorter(uint32_t* lists) : lists_(lists) {}

  void sort(Entry* first, int64_t count) const {
    if (count > 1) sort(first, first + count, depth_for(count));
  }

  // Brings to `nth` the entry that sorting would, and the better ones before it.
  void select(Entry* first, Entry* nth, Entry* end) const {
    for (int depth = depth_for(end - first); end - first > 3; --depth) {
      if (depth == 0) {
        std::make_heap(first, nth + 1);
        for (Entry* rest = nth + 1; rest < end; ++rest) offer(first, nth + 1 - first, *rest);
        return std::swap(*first, *nth);
      }
      Entry* const cut = partition(first, end);
      (cut <= nth ? first : end) = cut;
    }
    sort_run(first, static_cast<int>(end - first));
  }

 private:
  static constexpr int64_t kLongestRun = 16;

  // After this many partitions, a heap takes over.
  static int depth_for(int64_t count) { return 2 * (63 - __builtin_clzll(count)); }

  void sort(Entry* first, Entry* end, int depth) const {
    while (end - first > kLongestRun) {
      if (depth-- == 0) return std::partial_sort(first, end, end);
      Entry* const cut = partition(first, end);
      sort(cut, end, depth);
      end = cut;
    }
    sort_run(first, static_cast<int>(end - first));
  }

  static Entry* median(Entry* a, Entry* b, Entry* c) {
    if (*a < *b) return *b < *c ? b : *a < *c ? c : a;
    return *a < *c ? a : *b < *c ? c : b;
  }

  // Hoare's partition around a median of three. Its two scans stop at the entries that are listed.
  __attribute__((noinline)) Entry* partition(Entry* entries, Entry* end) const {
    const auto count = static_cast<uint32_t>(end - entries);
    std::swap(*entries, *median(entries + 1, entries + count / 2, end - 1));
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
__attribute__((noinline)) void fill_entries(const T* row, int64_t count, bool descending,
                                            Keyed<RankKey<T>>* entries) {
  for (int64_t i = 0; i < count; ++i) entries[i] = keyed(row, i, descending);
}

// Leaves the best k of a long row in order. Few elements beat the worst in the heap, so vectors
// pass over the others.
template <class T>
void keep_best(const T* row, int64_t length, bool largest, Keyed<RankKey<T>>* heap, int64_t k) {
  fill_entries(row, k, largest, heap);
  std::make_heap(heap, heap + k);
  const T sign = largest ? 1 : -1;
  dispatch([&](auto simd) {
    for (int64_t first = k; first < length; first += 64) {
      const T worst = sign * row[heap->position];
      // A NaN on either side is looked at more closely.
      const auto may_enter = [&](int i) { return !(sign * row[first + i] <= worst); };
      uint64_t bits = test_bits<decltype(simd)>(min_of<int64_t>(64, length - first), may_enter);
      for (; bits; bits &= bits - 1) {
        offer(heap, k, keyed(row, first + __builtin_ctzll(bits), largest));
      }
    }
  });
  std::sort_heap(heap, heap + k);
}

template <class T>
void top_of_rows_of(Device& device, const View& x, TopOrder order, int64_t k, T* values,
                    int64_t* positions) {
  using Key = RankKey<T>;
  const int64_t rows = x.shape[0], length = x.shape[1];
  const bool uses_heap = 64 * k < length;
  const int64_t room = uses_heap ? k : length;
  const int workers = int(min_of<int64_t>(workers_for(8 * x.count() + 32 * rows * room), rows));
  // A line apart, since threads that write to one line slow each other.
  const int64_t pitch = room + kLineBytes / sizeof(Keyed<Key>);
  auto* const all_entries = device.scratch<Keyed<Key>>(workers * pitch);
  auto* const lists = device.scratch<uint32_t>(2 * workers * pitch);
  parallel_for(rows, workers, [&](int64_t begin, int64_t end, int worker) {
    Keyed<Key>* const entries = all_entries + worker * pitch;
    const Sorter<Key> sorter(lists + 2 * worker * pitch);
    for (int64_t number = begin; number < end; ++number) {
      const T* const row = reinterpret_cast<const T*>(x.data) + number * length;
      if (uses_heap) {
        keep_best(row, length, order.largest, entries, k);
      } else {
        fill_entries(row, length, order.largest, entries);
        sorter.select(entries, entries + k - 1, entries + length);
        if (order.is_sorted) sorter.sort(entries, k - 1);
      }
      for (int64_t i = 0; i < k; ++i) {
        positions[number * k + i] = entries[i].position;
        values[number * k + i] = row[entries[i].position];
      }
    }
  });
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
      fill_entries(row, length, order.descending, entries);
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

void top_of_rows(Device& device, const View& x, TopOrder order, const View& values,
                 const View& positions) {
  auto* const from = reinterpret_cast<int64_t*>(positions.data);
  const int64_t k = values.shape[values.rank() - 1];
  if (x.dtype == DType::kFloat32) {
    top_of_rows_of(device, x, order, k, reinterpret_cast<float*>(values.data), from);
  } else {
    top_of_rows_of(device, x, order, k, reinterpret_cast<double*>(values.data), from);
  }
}

}  // namespace safeops::cpu
