// The layouts behind strided_read and broadcast_read.
#pragma once

#include "core/view.h"

namespace safeops {

// A caller's shape, strides and offset, checked against `length` elements. Values that cannot
// matter (all of an empty window's, and the stride of a size-1 axis) are replaced by harmless ones.
Layout checked_window(const Layout& window, int64_t length);

// Throws unless `from` broadcasts to `to`. Either may hold kUnknown.
void require_broadcastable(const Dims& from, const Dims& to, const char* argument);

// `input` repeated to `shape` by NumPy's rules.
View broadcast(const View& input, const Dims& shape, const char* argument = "x");

// The axes of `to` along which a tensor of shape `from` is repeated.
Dims repeated_axes(const Dims& from, const Dims& to);

}  // namespace safeops
