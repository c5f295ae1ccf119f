// as_strided, which looks past a tensor at the storage that it lies in.
#pragma once

#include "safeops/device/device.h"

namespace safeops {

// A caller's window, whose offset is in bytes from the start of a storage of `capacity` bytes.
// Throws unless it stays inside. The result's offset is in bytes too.
Layout as_strided_layout(const Layout& window, int64_t capacity, int width);

// The gradient of a window to x. Both layouts are in elements of one storage. Parts of the window
// outside x pass nothing on, and elements of x that share memory share its gradient.
void as_strided_grad(Device& device, const View& grad, const Layout& x, const Layout& window);

// The adjoint of that: how the window changes when x changes by `change`.
void as_strided_tangent(Device& device, const View& change, const Layout& x, const Layout& window);

}  // namespace safeops
