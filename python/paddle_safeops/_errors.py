"""The user's line, and exceptions that callers may want to tell from their built-in class."""

from __future__ import annotations

import inspect
import traceback

_LIBRARIES = ("paddle", "paddle_safeops", "decorator")


def users_line() -> str:
    """The nearest line outside Paddle and this package, as ``file:number``."""
    for frame, number in traceback.walk_stack(inspect.currentframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return f"{frame.f_code.co_filename}:{number}"
    return "an unknown line"


class KernelUnavailableError(RuntimeError):
    """A tensor is on a GPU for which this build has no kernels that the driver can run.

    The build found no nvcc, or its code does not suit the GPU or the driver, or a kernel has not
    passed its self-test there. ``python -m paddle_safeops doctor`` says how to mend that.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.to_tensor([0, 3])
        >>> try:
        ...     rows = so.nonzero(x)
        ... except so.KernelUnavailableError:
        ...     rows = so.nonzero(x.cpu())
        >>> rows.tolist()
        [[1]]
    """

    #: What the patch's report says of the call.
    reason = "no machine code for the GPU"


class CudaNotBuiltError(KernelUnavailableError):
    """A tensor is on a GPU, and the kernels were built without CUDA."""

    reason = "built without CUDA"


class UntrustedKernelError(KernelUnavailableError):
    """A kernel that the call needs has not passed its self-test on this GPU."""

    reason = "failed self-test"


class EarlierIndexError(Exception):
    """A deferred check has found a bad position in an earlier call. This one is not at fault."""

    @staticmethod
    def for_the_caller() -> type[Exception]:
        """A ``for`` takes an IndexError from an object's ``__getitem__`` for the object's end."""
        for frame, _ in traceback.walk_stack(inspect.currentframe()):
            if frame.f_code.co_name == "__getitem__":
                module = frame.f_globals.get("__name__", "")
                if not module.startswith(("paddle.base.", "paddle_safeops.")):  # a Tensor's own
                    return DeferredErrorInGetitem
        return DeferredIndexError


class DeferredIndexError(EarlierIndexError, IndexError):
    pass


class DeferredErrorInGetitem(EarlierIndexError, RuntimeError):
    pass


class UnsupportedDeviceError(ValueError):
    """A tensor is on a device that is neither the CPU nor a CUDA GPU.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x = paddle.to_tensor([1, 2])
        >>> try:
        ...     total = so.reduce_read(x)
        ... except so.UnsupportedDeviceError:
        ...     total = x.sum()
        >>> total.tolist()
        3
    """


class DeviceMismatchError(ValueError):
    """The tensors of one call are on different GPUs.

    Tensors in host or pinned memory do not cause this: they are copied to the GPU of the others.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> x, mask = paddle.to_tensor([1, 2]), paddle.to_tensor([False, True])
        >>> try:
        ...     picked = so.masked_select(x, mask)
        ... except so.DeviceMismatchError:
        ...     picked = so.masked_select(x, mask.cpu())
        >>> picked.tolist()
        [2]
    """


class NeedsCopyError(RuntimeError):
    """A write needs a gradient that only its out-of-place form has. Callers never see this."""
