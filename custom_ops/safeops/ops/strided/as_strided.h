// as_strided, which looks past a tensor at the storage that it lies in. Any view of a tensor can be
// described that way, so autograd also uses these derivatives to tie a view to its base.
#pragma once

#include "safeops/base/function_ref.h"
#include "safeops/ops/op.h"

namespace safeops {

// The arguments shape, stride and offset. The offset counts bytes from the start of the storage.
Layout read_as_strided(OpCall& call);

// Such a layout, checked against a storage of `capacity` bytes. The result's offset is in bytes
// too.
Layout as_strided_layout(const Layout& given, int64_t capacity, int width);

// A tensor and a view of its storage, in elements from the lowest one that either of them has.
struct ViewOfBase {
  Layout base, view;
  int64_t length;  // of the stretch of storage that the two cover

  // From the saved arguments of as_strided, whose x is the base.
  static ViewOfBase read(OpCall& call);

  // Whether the view can be taken straight from a dense tensor of the base's shape.
  bool is_inside_dense_base() const;

  // Takes a dense tensor of the base's shape, and calls `body` with the view's part of it. With
  // `writes`, what the body writes there reaches the tensor. The base must not overlap itself.
  void with_view(Device& device, const View& dense, bool writes,
                 FunctionRef<void(const View&)> body) const;
};

// The gradient of a view to its base. Parts of the view outside the base pass nothing on, and
// elements of the base that share memory share its gradient.
void as_strided_grad(Device& device, const View& grad, const ViewOfBase& layouts);

// The adjoint of that: how the view changes when the base changes by `change`.
void as_strided_tangent(Device& device, const View& change, const ViewOfBase& layouts);

}  // namespace safeops
