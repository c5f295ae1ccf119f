// How the gathers and scatters of Paddle's API name their elements. Each way comes down to
// x[index] for some view of x and some Index, and from there on all of them share their code.
#pragma once

#include "safeops/device/device.h"
#include "safeops/ops/indexing/index.h"

namespace safeops {

struct Addressing {
  enum class Form {
    kSlices,       // index_select: whole slices along `axis`
    kCoordinates,  // gather_nd: the last axis of `array` holds coordinates
    kElements,     // take_along_axis: a position along `axis` for each element
    kFlat,         // take: positions in row-major order
    kMask,         // masked_scatter: a mask that broadcasts to x
    kSubscript,    // index_put: any index
  };
  // For kElements, what happens on the other axes.
  enum class Fit {
    kPrefix,          // the array may be shorter than x
    kSame,            // it must be as long
    kBroadcastArray,  // it broadcasts to x
    kBroadcastBoth,
  };
  // For kFlat, what becomes of a position out of range.
  enum class Mode { kRaise, kWrap, kClip };

  Form form;
  View array;
  int64_t axis = 0;
  Fit fit = Fit::kPrefix;
  Mode mode = Mode::kRaise;
  Index subscript = {};

  // Paddle takes [n, 1] for [n].
  static Addressing slices(const View& positions, int64_t axis);
  static Addressing coordinates(const View& rows);
  static Addressing elements(const View& positions, int64_t axis, Fit fit);
  static Addressing flat(const View& positions, const std::string& mode);
  static Addressing mask(const View& mask);
  static Addressing of_index(Index index);

  struct Resolved {
    View x;
    Index index;
  };

  // Throws for shapes that do not fit. For kFlat, an x that is not dense is copied.
  Resolved resolve(Device& device, const View& x) const;

  // The shape of what is addressed, for shape inference. Sizes may be kUnknown.
  Dims shape_in(const Dims& x_shape) const;
};

}  // namespace safeops
