"""Builds the kernels without Paddle, behind the test interface: python build.py NAME..."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "build" / "native"

_COMMON = "-std=c++17 -I../../custom_ops -I../../tests"  # from OUTPUT
_CXX = f"g++ {_COMMON} -fPIC -ffp-contract=off -Wall -Wextra -Werror"
_SANITIZE = "-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all"
_SIMULATE = (
    "-isystem ../../tests/native/simulated_avx512 -Wno-psabi '-D__builtin_cpu_supports(x)=1'"
)
_HAS_SIMDE = Path("/usr/include/simde").is_dir()
_SHARED = ["custom_ops/core/*.cc", "tests/native/interface.cc", "tests/native/ops.cc"]
_CPU = ["custom_ops/cpu/*.cc", "tests/native/cpu_platform.cc"]


@dataclass(frozen=True)
class Build:
    #: Compiler commands, each with the files that it compiles.
    steps: dict
    link: str
    #: The settings under which every case runs.
    variants: tuple


BUILDS = {
    # Sanitizers on every instruction set, whatever this processor has.
    "cpu": Build(
        {f"{_CXX} {_SANITIZE}": _SHARED, f"{_CXX} {_SANITIZE} {_SIMULATE}": _CPU},
        f"g++ {_SANITIZE} -pthread",
        ("portable", "avx2", "avx512"),
    ),
}


def _ninja_file():
    lines = [
        "rule compile\n  command = $compiler -MD -MF $out.d -c $in -o $out",
        "  depfile = $out.d\n  deps = gcc\n  description = $out",
        "rule link\n  command = $linker -shared $in -o $out\n  description = $out",
    ]
    objects = {}  # builds share the files that they compile alike
    for name, build in BUILDS.items():
        linked = []
        for compiler, patterns in build.steps.items():
            for source in sorted(p.relative_to(ROOT) for g in patterns for p in ROOT.glob(g)):
                if (compiler, source) not in objects:
                    target = objects[compiler, source] = f"{name}/{source}.o"
                    lines.append(f"build {target}: compile ../../{source}\n  compiler = {compiler}")
                linked.append(objects[compiler, source])
        lines.append(f"build {name}.so: link {' '.join(linked)}\n  linker = {build.link}")
    return "\n".join(lines) + "\n"


def build(name):
    """Bring a build up to date and return its library."""
    OUTPUT.mkdir(parents=True, exist_ok=True)
    (OUTPUT / "build.ninja").write_text(_ninja_file())
    ninja = shutil.which("ninja", path=Path(sys.executable).parent) or "ninja"
    subprocess.run(
        [ninja, "--quiet", "-j", str(len(os.sched_getaffinity(0))), f"{name}.so"],
        cwd=OUTPUT,
        check=True,
    )
    return library(name)


def library(name):
    return OUTPUT / f"{name}.so"


if __name__ == "__main__":
    for requested in sys.argv[1:]:
        build(requested)
