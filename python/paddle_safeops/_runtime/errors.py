"""The exceptions that callers may want to tell apart from others of their built-in class."""

from __future__ import annotations


class KernelUnavailableError(RuntimeError):
    """A tensor is on a GPU for which this build has no kernels that the driver can run.

    ``python -m paddle_safeops doctor`` says how to mend that.
    """


class CudaNotBuiltError(KernelUnavailableError):
    """A tensor is on a GPU, and the kernels were built without CUDA."""


class UnsupportedDeviceError(ValueError):
    """A tensor is on a device that is neither the CPU nor a CUDA GPU."""


class DeviceMismatchError(ValueError):
    """The tensors of one call are on different GPUs."""


class LeafViewError(ValueError):
    """A constant is written to a leaf that needs a gradient, through a view of a part of it."""


#: The class for each ErrorKind of the C++ code, in its order.
BY_KIND = (
    TypeError,
    ValueError,
    IndexError,
    MemoryError,
    RuntimeError,
    CudaNotBuiltError,
    KernelUnavailableError,
    UnsupportedDeviceError,
    DeviceMismatchError,
    LeafViewError,
)
