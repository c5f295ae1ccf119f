"""Explains each GPU on which the kernels cannot run, or have not passed their self-test."""

from __future__ import annotations

import paddle

from .._build import cuda
from .._errors import CudaNotBuiltError, KernelUnavailableError
from .._native.library import native


def advice(devices: list[str]) -> list[str]:
    """A paragraph for each of the devices, such as "gpu:0", that is such a GPU."""
    paragraphs = []
    for index in (int(name[4:]) for name in devices if name.startswith("gpu:")):
        if problems := native.self_test(index):
            lines = [f"  {kernel}: {problem}" for kernel, problem in problems.items()]
            heading = f"On GPU {index}, the patch leaves to stock whatever needs these kernels:"
            paragraphs.append("\n".join([heading, *lines]))
            continue
        try:
            native.require_gpu(index)
        except KernelUnavailableError as error:
            major, minor = paddle.device.cuda.get_device_capability(index)
            paragraphs.append(
                f"The kernels cannot run on GPU {index}, of compute capability {major}.{minor}, "
                f"so the patch leaves it to stock. {_remedy(error, 10 * major + minor)}"
            )
    return paragraphs


def _remedy(error: KernelUnavailableError, architecture: int) -> str:
    if architecture < cuda.OLDEST_ARCHITECTURE:
        return "They need compute capability 7.0 or higher."
    if isinstance(error, CudaNotBuiltError):
        return "They were built without nvcc. Install the CUDA toolkit, or set CUDA_HOME to one."
    toolkit, driver = native.cuda_versions()
    if architecture < 75 and toolkit >= 13000:
        return "CUDA 13 cannot compile for it. Set CUDA_HOME to a toolkit from 11.8 to 12.9."
    if toolkit > driver:
        return (
            f"They were built with CUDA {_dotted(toolkit)}, and the driver supports "
            f"{_dotted(driver)}. Update the driver, or set CUDA_HOME to a toolkit that it supports."
        )
    return (
        f"They were built for other GPUs. Set {cuda.ARCHITECTURES_VARIABLE}={architecture}, and "
        "reinstall the package if it was compiled ahead of time."
    )


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"
