"""The one description of the build, for setup.py, the JIT cache and cpp_extension.load."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import Any

import paddle

from . import cuda

MODULE = "safeops"
LIBRARY = f"{MODULE}.so"
#: The program that tries the CUDA kernels on a GPU. self_test/verdict.cc looks beside the library.
SELF_TEST = f"{MODULE}_self_test"
NEWEST_PADDLE = (3, 3)

_PACKAGE = Path(__file__).resolve().parent.parent
_CXX_FLAGS = [
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    # Fused multiply-adds would make boxes depend on the instruction set.
    "-ffp-contract=off",
    # These two change no value, and let loops with comparisons vectorise.
    "-fno-trapping-math",
    "-fno-math-errno",
    # Python's own flags turn wrapping on, which slows indexed loops.
    "-fno-wrapv",
    # A cold call would fetch a stub for each function of Paddle or Python that it calls.
    "-fno-plt",
    # Vectorising each loop's remainder as well adds a third to the compile time.
    "--param=vect-epilogues-nomask=0",
]
# Variables through which setuptools lets a user change the compiler's command line.
_FLAG_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LDSHARED")


def source_root() -> Path:
    """The C++ tree: inside an installed package, or beside the Python tree in a checkout."""
    shipped = _PACKAGE / "_sources"
    return shipped if shipped.is_dir() else _PACKAGE.parent.parent / "custom_ops"


def get_include() -> str:
    """Return the include path for the public headers, ``safeops/*``, which need no library.

    Returns:
        A directory, for ``extra_include_paths`` of ``cpp_extension.load``.

    Example:
        >>> from pathlib import Path
        >>> import paddle_safeops as so
        >>> Path(so.get_include(), "safeops/contiguous.h").is_file()
        True
    """
    return str(source_root())


def sources() -> list[str]:
    """Return the source files to compile for the installed Paddle.

    To build a copy of your own, call ``cpp_extension.load(sources=sources(), **load_options())``.

    Returns:
        The paths of the C++ files, and of the CUDA files if Paddle has CUDA and nvcc is found.

    Example:
        >>> import paddle_safeops as so
        >>> all(path.endswith((".cc", ".cu")) for path in so.sources())
        True
    """
    return sources_without("glue/server")


def sources_without(*parts: str) -> list[str]:
    """The sources but these files or folders, roughly the slowest first to keep all cores busy.

    A file in units/ stands for those that it includes. Reading headers once, and compiling their
    templates once, takes a fraction of the time that the files would take apart.
    """
    root = source_root()
    tree = root / "safeops"
    units = sorted(tree.glob("units/*.cc"))
    left_out = {tree / part for part in (*parts, "self_test/program")}
    for unit in units:
        left_out |= {root / name for name in re.findall(r'#include "(.+)"', unit.read_text())}
    others = {*tree.rglob("*.cc")} - {*units}
    kernels = sorted(tree.rglob("*.cu")) if cuda.find_toolkit() else []
    paths = [*units, *kernels, *sorted(others)]
    return [str(path) for path in paths if not {path, path.parent} & left_out]


def self_test_sources() -> list[str]:
    """The program's own sources, if there is CUDA. It also links all that is not glue."""
    folder = source_root() / "safeops/self_test/program"
    return sorted(map(str, folder.glob("*.cc"))) if cuda.find_toolkit() else []


def language_flag() -> str:
    """The headers of Paddle's development branch need C++20."""
    return "-std=c++20" if paddle_is_newer() else "-std=c++17"


def _paddle_release() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))


def paddle_is_newer() -> bool:
    """Than any that this release was tested with. Builds from source call themselves 0.0.0."""
    return _paddle_release() > NEWEST_PADDLE or _paddle_release() == (0, 0)


def load_options(name: str = MODULE) -> dict[str, Any]:
    """Return the arguments besides ``sources`` that ``cpp_extension.load`` needs.

    Args:
        name: The name of the loaded module, which must be a C identifier.

    Returns:
        A dict of keyword arguments: the name, the flags for the compilers and the linker, and the
        include paths.

    Raises:
        ValueError: ``name`` is not a C identifier, or ``PADDLE_SAFEOPS_CUDA_ARCHS`` is malformed in
            a build with CUDA.

    Example:
        >>> import paddle_safeops as so
        >>> options = so.load_options("my_ops")
        >>> options["name"], so.get_include() in options["extra_include_paths"]
        ('my_ops', True)
    """
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ValueError(f"load_options: name must be a C identifier, got {name!r}")
    toolkit = cuda.find_toolkit()
    includes = [source_root(), *(cuda.include_dirs(toolkit) if toolkit else [])]
    major, minor = _paddle_release()
    macros = [f"-DSAFEOPS_MODULE={name}", f"-DSAFEOPS_PADDLE_RELEASE={major * 100 + minor}"]
    return {
        "name": name,
        "extra_cxx_cflags": [language_flag(), *_CXX_FLAGS, *macros],
        "extra_cuda_cflags": [*cuda.NVCC_FLAGS, *cuda.architecture_flags(toolkit)]
        if toolkit
        else [],
        "extra_ldflags": ["-pthread", *(cuda.link_flags(toolkit) if toolkit else [])],
        "extra_include_paths": [str(path) for path in includes],
    }


def compiler_commands() -> list[str]:
    """The C and C++ drivers. setuptools uses one or both, depending on its version."""
    return [
        os.environ.get(variable) or sysconfig.get_config_var(variable) or default
        for variable, default in (("CC", "cc"), ("CXX", "c++"))
    ]


def missing_compiler() -> str | None:
    """The first of those commands that cannot be found."""
    commands = compiler_commands()
    return next((c for c in commands if not any(map(shutil.which, shlex.split(c)[:1]))), None)


def binary_key() -> str:
    """Names all that decides whether a library fits this package, Python and Paddle."""
    return _digest(
        _source_digests(),
        _CXX_FLAGS,
        cuda.NVCC_FLAGS,
        sysconfig.get_config_var("SOABI"),
        paddle.version.full_version,
        paddle.version.commit,
        paddle.version.cuda(),
        # Tells apart builds of one commit with different options.
        os.path.getsize(Path(paddle.__file__).parent / "base" / "libpaddle.so"),
    )


def _source_digests() -> list[tuple[str, str]]:
    """Every import runs this, and pathlib would take several times as long."""
    root, digests = str(source_root()), []
    for folder, _, names in os.walk(root):
        for name in names:
            if name.endswith((".cc", ".h", ".cu", ".cuh")):
                with open(path := os.path.join(folder, name), "rb") as file:
                    digests.append((path.removeprefix(root), _digest(file.read())))
    return sorted(digests)


def toolchain_keys() -> list[str]:
    """Name the compilers, the user's flags and the GPUs, without the time of running a compiler.

    The first key is that of a build here and now. A second one, if any, is that of the same build
    on a machine without GPUs, which is for every generation and so will do as well.
    """
    words = [word for command in compiler_commands() for word in shlex.split(command)]
    variables, gpus = list(_FLAG_VARIABLES), []
    if toolkit := cuda.find_toolkit():
        words += [str(toolkit / "bin/nvcc"), cuda.HOST_COMPILER]
        variables += cuda.FLAG_VARIABLES
        if not os.environ.get(cuda.ARCHITECTURES_VARIABLE):
            gpus = cuda.present_architectures()
    programs = [path.stat() for path in map(_find_program, words) if path]
    facts = (
        words,
        [(program.st_size, int(program.st_mtime)) for program in programs],
        [os.environ.get(variable) for variable in variables],
    )
    return [_digest(facts, *gpus), _digest(facts)] if gpus else [_digest(facts)]


def _find_program(name: str) -> Path | None:
    """Looks past the links that ccache puts in front of compilers."""
    paths = (Path(directory, name) for directory in os.get_exec_path())
    return next((p for p in paths if p.is_file() and p.resolve().name != "ccache"), None)


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:16]
