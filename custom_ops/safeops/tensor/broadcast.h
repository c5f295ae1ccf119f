// Windows and broadcasts.
#pragma once

#include "safeops/tensor/view.h"

namespace safeops {

// A caller's shape, strides and offset, checked against `length` elements. Values that cannot
// matter (all of an empty window's, and the stride of a size-1 axis) are replaced by harmless ones.
Layout checked_layout(const Layout& window, int64_t length);

// Throws unless `from` broadcasts to `to`. Either may hold kUnknown.
void require_broadcastable(const Dims& from, const Dims& to, const char* argument);

// The shape to which both broadcast. Either may hold kUnknown.
Dims common_shape(const Dims& a, const Dims& b, const char* arguments);

// `input` repeated to `shape` by NumPy's rules.
View broadcast(const View& input, const Dims& shape, const char* argument = "x");

// The reverse: each axis of stride 0 gets size 1.
View without_repeats(View view);

// Narrows one axis of a non-empty view to its last position.
void keep_last(View& view, int axis);

// Before a copy between non-empty views: on each axis along which `target` has stride 0, narrows
// both to the last position, whose write would win.
void keep_last_of_repeats(View& source, View& target);

// The axes of `to` along which a tensor of shape `from` is repeated.
Dims repeated_axes(const Dims& from, const Dims& to);

}  // namespace safeops
