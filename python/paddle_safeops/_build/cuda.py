"""Finds the CUDA toolkit, and gives the flags for it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

import paddle

from .._environment import SettingError, variable

ARCHITECTURES_VARIABLE = "PADDLE_SAFEOPS_CUDA_ARCHS"
#: Variables through which Paddle and nvcc let a user change nvcc's command line.
FLAG_VARIABLES = (
    ARCHITECTURES_VARIABLE,
    "PADDLE_CUDA_ARCH_LIST",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
)
#: Paddle tells nvcc to use this compiler for host code, whatever CC and CXX say.
HOST_COMPILER = "cc"
#: The kernels need Volta's __grid_constant__ parameters.
OLDEST_ARCHITECTURE = 70
NVCC_FLAGS = [
    "-std=c++17",  # whatever Paddle's headers need, which the kernels do not include
    "-O3",
    # Fused multiply-adds would make boxes differ from the CPU's.
    "-fmad=false",
    "-Xcompiler=-fvisibility=hidden,-ffp-contract=off",
]
# Ampere, Hopper and both kinds of Blackwell. Machine code runs on all later GPUs of its kind.
_GENERATIONS = (80, 90, 100, 120)


def find_toolkit() -> Path | None:
    """The toolkit to build with, or None if Paddle has no CUDA or the machine has no nvcc."""
    if not paddle.is_compiled_with_cuda() or paddle.is_compiled_with_rocm():
        return None
    chosen = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if chosen:
        homes = [Path(chosen)]
    else:
        # The nvcc on the PATH may be a link or a script that lives outside its toolkit.
        nvcc = shutil.which("nvcc")
        homes = [*([Path(nvcc).resolve().parents[1]] if nvcc else []), Path("/usr/local/cuda")]
    return next((h for h in homes if (h / "bin/nvcc").is_file() and include_dirs(h)), None)


def include_dirs(toolkit: Path) -> list[Path]:
    """The runtime's headers first. CUDA 13 keeps some that Paddle includes in cccl."""
    for include in (toolkit / "include", *toolkit.glob("targets/*/include")):
        if (include / "cuda_runtime_api.h").is_file():
            return [path for path in (include, include / "cccl") if path.is_dir()]
    return []


def link_flags(toolkit: Path) -> list[str]:
    """The runtime is linked statically, so that it need not match Paddle's or be on any path."""
    folders = [include_dirs(toolkit)[0].parent / name for name in ("lib64", "lib")]
    return [*(f"-L{path}" for path in folders if path.is_dir()), "-lcudart_static", "-ldl", "-lrt"]


def present_architectures() -> list[int]:
    """Those of the GPUs that this process can see, such as 86 for compute capability 8.6."""
    gpus = range(paddle.device.cuda.device_count())
    capabilities = map(paddle.device.cuda.get_device_capability, gpus)
    return sorted({10 * major + minor for major, minor in capabilities})


def toolkit_architectures(toolkit: Path) -> list[int]:
    """Those that this nvcc can compile the kernels for, oldest first."""
    command = [str(toolkit / "bin/nvcc"), "--list-gpu-code"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    numbers = map(int, re.findall(r"sm_(\d+)", listing))
    return sorted({number for number in numbers if number >= OLDEST_ARCHITECTURE})


def architectures(toolkit: Path) -> list[int]:
    """What to compile for: the user's list, else the GPUs present, else every generation."""
    if listed := variable(ARCHITECTURES_VARIABLE):
        names = re.split(r"[\s,;]+", listed.replace(".", ""))
        if not all(name.isdigit() for name in names):
            raise SettingError(f"{ARCHITECTURES_VARIABLE} must be like '80 90', got {listed!r}")
        return sorted(set(map(int, names)))
    known = toolkit_architectures(toolkit)
    # A GPU that is newer than the toolkit gets the newest code there is. One that is older gets
    # none, and the CPU ops are built all the same.
    gpus = [gpu for gpu in present_architectures() if gpu >= known[0]]
    nearest = {max(number for number in known if number <= gpu) for gpu in gpus}
    return sorted(nearest or {known[0], *set(_GENERATIONS).intersection(known)})


def architecture_flags(toolkit: Path) -> list[str]:
    """Machine code for each architecture, and PTX of the last, which later GPUs can compile."""
    numbers = architectures(toolkit)
    codes = [*((n, f"sm_{n}") for n in numbers), (numbers[-1], f"compute_{numbers[-1]}")]
    return [f"-gencode=arch=compute_{number},code={code}" for number, code in codes]
