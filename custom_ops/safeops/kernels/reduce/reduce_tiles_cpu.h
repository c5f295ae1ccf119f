// The inner loops of the CPU's reduction, which reduce_cpu.cc chooses among. Each folds the rows of
// a tile into one total per column. Their arithmetic is the same, step for step, at every vector
// width, so that a sum does not depend on the instruction set.
#pragma once

#include "safeops/cpu/simd.h"
#include "safeops/kernels/reduce/reducers.h"

namespace safeops::cpu {

struct ReduceTile {
  const char* input;
  Axis<1> rows, columns;
};

// How many totals the vector loops carry side by side. Their dense axis must be at least as long.
template <class R>
inline constexpr int kTotals = kLineBytes / sizeof(typename R::Total);

// One cache line of running totals, kTotals of them, held in SIMD registers.
template <class Simd, class R>
class Totals {
  using Input = typename R::Input;
  using Total = typename R::Total;
  static constexpr int kBytes = kLaneBytes * Simd::kLanes, kVectors = kLineBytes / kBytes;
  static constexpr int kPerVector = kBytes / sizeof(Total);
  using V = Vector<Total, kBytes>;

 public:
  void read(const R& reducer, const char* elements) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      Simd::widen(Tag<Input>{}, vectors_[i], elements + i * kPerVector * sizeof(Input));
      reducer.orient(vectors_[i]);
    }
  }

  void reset() {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) vectors_[i] = V{} + R::kIdentity;
  }

  void store(Total* totals) const {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) memcpy(totals + i * kPerVector, &vectors_[i], kBytes);
  }

  void absorb(const Total* totals) {
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      V more;
      memcpy(&more, totals + i * kPerVector, kBytes);
      R::absorb(vectors_[i], more);
    }
  }

  void absorb(const R& reducer, const char* elements) {
    Totals more;
    more.read(reducer, elements);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) R::absorb(vectors_[i], more.vectors_[i]);
  }

  // Makes all but the last `count` the identity.
  void keep_last(int64_t count) {
    static constexpr auto kMasks = [] {
      std::array<char, 2 * kLineBytes> masks{};
      for (int i = 0; i < kLineBytes; ++i) masks[kLineBytes + i] = '\xff';
      return masks;
    }();
    using Bytes = Vector<char, kBytes>;
    const Bytes identity = (Bytes)(V{} + R::kIdentity);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      Bytes kept;
      memcpy(&kept, &kMasks[count * sizeof(Total) + i * kBytes], kBytes);
      vectors_[i] = (V)(((Bytes)vectors_[i] & kept) | (identity & ~kept));
    }
  }

  // Folds halves together until one total is left.
  Total combined() {
#pragma GCC unroll 2
    for (int i = 0; i < kVectors / 2; ++i) R::absorb(vectors_[i], vectors_[i + kVectors / 2]);
    using Lane = Vector<Total, kLaneBytes>;
    using Halves = Vector<uint64_t, kLaneBytes>;
    Lane lanes[2];
    memcpy(lanes, vectors_, sizeof lanes);
    Lane total = lanes[0];
    R::absorb(total, lanes[1]);
    R::absorb(total, (Lane)Halves{((Halves)total)[1], 0});
#pragma GCC unroll 3
    for (size_t bits = 32; bits >= 8 * sizeof(Total); bits /= 2)
      R::absorb(total, (Lane)((Halves)total >> bits));
    return total[0];
  }

 private:
  V vectors_[kVectors];
};

// Runs that are folded kReadStreams at a time, each into a total. Run i of group g starts at
// first + g * group_step + i * gap, and has the total g + i * pitch.
struct Streams {
  const char* first;
  Axis<1> run;
  int64_t groups, group_step, gap, pitch;
};

// Folds runs with any steps. It is scalar, so one copy serves every instruction set.
template <class R, class Total = typename R::Total>
void fold_strided(R reducer, Streams streams, Total* totals) {
  for (int64_t group = 0; group < streams.groups; ++group) {
    const char* element = streams.first + group * streams.group_step;
    Total sums[kReadStreams];
    for (Total& sum : sums) sum = R::kIdentity;
    for (int64_t left = streams.run.size; left > 0; --left, element += streams.run.step[0]) {
#pragma GCC unroll 4
      for (int i = 0; i < kReadStreams; ++i) {
        R::absorb(sums[i], reducer.lift(load<typename R::Input>(element + i * streams.gap)));
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kReadStreams; ++i) R::absorb(totals[group + i * streams.pitch], sums[i]);
  }
}

// Folds dense runs. A run's last vector overlaps the one before, so that no element needs scalar
// code.
template <class Simd, class R, class Total = typename R::Total>
void fold_dense(R reducer, Streams streams, Total* totals) {
  constexpr int64_t kWidth = sizeof(typename R::Input), kStep = kTotals<R>;
  const int64_t length = streams.run.size;
  for (int64_t group = 0; group < streams.groups; ++group) {
    const char* const first = streams.first + group * streams.group_step;
    Totals<Simd, R> sums[kReadStreams];
#pragma GCC unroll 4
    for (int i = 0; i < kReadStreams; ++i) sums[i].reset();
    for (int64_t at = 0; at + kStep <= length; at += kStep) {
#pragma GCC unroll 4
      for (int i = 0; i < kReadStreams; ++i)
        sums[i].absorb(reducer, first + i * streams.gap + at * kWidth);
    }
    Total ends[kReadStreams][kStep];
#pragma GCC unroll 4
    for (int i = 0; i < kReadStreams; ++i) sums[i].store(ends[i]);
#pragma GCC unroll 1
    for (int i = 0; i < kReadStreams; ++i) {
      Totals<Simd, R> sum;
      sum.read(reducer, first + i * streams.gap + (length - kStep) * kWidth);
      sum.keep_last(length % kStep);
      sum.absorb(ends[i]);
      R::absorb(totals[group + i * streams.pitch], sum.combined());
    }
  }
}

// Folds dense rows, kReadStreams at a time. The last vector of columns overlaps the one before, so
// it has totals of its own.
template <class Simd, class R, class Total = typename R::Total>
void fold_rows(R reducer, ReduceTile tile, Total* totals) {
  constexpr int64_t kWidth = sizeof(typename R::Input), kStep = kTotals<R>;
  const int64_t step = tile.rows.step[0], columns = tile.columns.size;
  const int64_t groups = ceil_div(tile.rows.size, kReadStreams);
  Total last[kStep];
  memcpy(last, totals + columns - kStep, sizeof last);
  for (int64_t group = 0; group < groups; ++group) {
    const char* const first = tile.input + group * step;
    const auto fold = [&](auto height) {
      const auto fold_at = [&](int64_t column, Total* place) {
        Totals<Simd, R> sum;
        sum.read(reducer, first + column * kWidth);
        const int64_t rows = height;
#pragma GCC unroll 4
        for (int64_t row = 1; row < rows; ++row) {
          sum.absorb(reducer, first + row * groups * step + column * kWidth);
        }
        sum.absorb(place);
        sum.store(place);
      };
      for (int64_t column = 0; column + kStep < columns; column += kStep)
        fold_at(column, totals + column);
      fold_at(columns - kStep, last);
    };
    const int64_t rows = ceil_div(tile.rows.size - group, groups);
    rows == kReadStreams ? fold(Constant<kReadStreams>{}) : fold(rows);
  }
  memcpy(totals + columns - kStep, last, sizeof last);
}

}  // namespace safeops::cpu
