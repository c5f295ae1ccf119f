"""The facts that a bug report needs."""

from __future__ import annotations

import platform
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from .. import __version__
from .._build import cuda, recipe, store
from .._native import library, settings
from .._patch import kernel_table


def describe(built: bool) -> dict[str, Any]:
    toolkit = cuda.find_toolkit()
    return {
        "paddle_safeops": __version__,
        "paddle": paddle.__version__,
        "paddle_commit": paddle.version.commit,
        "paddle_cuda": paddle.version.cuda() if paddle.is_compiled_with_cuda() else None,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "compiler": _version(shlex.split(recipe.compiler_commands()[-1]), r".+"),
        "nvcc": _version([str(toolkit / "bin/nvcc")], r"release .+") if toolkit else None,
        "instruction_set": settings.get_instruction_set() if built else None,
        "threads": settings.get_num_threads() if built else None,
        "autograd": (library.grad_node_problem or "native") if built else None,
        "kernel_table": _kernel_table() if built else None,
        "guards": _guards() if built else None,
        "cache": str(store.cache_root()),
        "library": str(store.find_library()) if built else None,
    }


def _kernel_table() -> str:
    left = [f"{name} ({reason})" for name, reason in kernel_table.left_alone().items()]
    return f"stock's stays for {', '.join(left)}" if left else "every kernel can be replaced"


def _guards() -> str:
    left = [guard.kernel for guard in kernel_table.guards() if "signature" in guard.obstacle]
    return f"none for {', '.join(left)}, whose signature differs" if left else "every guard fits"


def free_gibibytes() -> float:
    """What the machine has free, or the container if that is less."""
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    free = 1024 * int(found[1]) if found else 0
    try:
        limit, used = (
            int(Path(f"/sys/fs/cgroup/memory.{n}").read_text()) for n in ("max", "current")
        )
        free = min(free, limit - used)
    except (OSError, ValueError):  # no cgroup, or a limit of "max"
        pass
    return free / 2**30


def _version(command: list[str], pattern: str) -> str | None:
    try:
        output = subprocess.run([*command, "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(pattern, output.decode(errors="replace"))
    return found[0] if found else None
