"""Finds the CUDA toolkit, and gives the flags for it."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

import paddle

ARCHITECTURES_VARIABLE = "PADDLE_SAFEOPS_CUDA_ARCHS"
NVCC_FLAGS = [
    "-std=c++17",
    "-O3",
    # Fused multiply-adds would make boxes differ from the CPU's.
    "-fmad=false",
    "-Xcompiler=-fvisibility=hidden,-ffp-contract=off",
]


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


def architecture_flags(toolkit: Path) -> list[str]:
    """Machine code for each generation from Volta to Hopper, and PTX for later ones."""
    header = (include_dirs(toolkit)[0] / "cuda_runtime_api.h").read_text(errors="replace")
    has_volta = re.search(r"#define\s+CUDART_VERSION\s+1[12]\d{3}\b", header)
    listed = os.environ.get(ARCHITECTURES_VARIABLE) or f"{70 if has_volta else 75} 80 90"
    names = re.split(r"[\s,;]+", listed.replace(".", "").strip())
    if not all(name.isdigit() for name in names):
        raise ValueError(f"{ARCHITECTURES_VARIABLE} must be like '80 90', got {listed!r}")
    numbers = sorted(set(map(int, names)))
    codes = [*((n, f"sm_{n}") for n in numbers), (numbers[-1], f"compute_{numbers[-1]}")]
    return [f"-gencode=arch=compute_{number},code={code}" for number, code in codes]
