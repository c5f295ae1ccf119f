"""Where built libraries are kept: inside the package, or in the user's cache."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import paddle

from .._environment import variable
from . import cuda
from . import recipe

PREBUILT = "_prebuilt"


def cache_root() -> Path:
    chosen = variable("PADDLE_SAFEOPS_CACHE")
    if chosen:
        return Path(chosen).expanduser().absolute()
    # Unlike Path.home, expanduser does not raise for a user without a home, as in many containers.
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "paddle_safeops").absolute()


def find_library() -> Path | None:
    """An intact library that was built from these sources for this Python and Paddle."""
    key = recipe.binary_key()
    folders = [Path(__file__).parent.parent / PREBUILT / key, *_cache_entries(key)]
    found = next(filter(None, map(_intact, folders)), None)
    if found or not recipe.missing_compiler():
        return found
    # A cache that was filled where there is a compiler, and then deployed without one.
    return next(filter(None, map(_intact, _matches(cache_root(), f"*-{key}-*"))), None)


def ensure_library() -> Path:
    """The library, compiled into the cache first if need be."""
    found = find_library()
    if found:
        return found

    with locked_entry() as entry:
        return _intact(entry) or build_into(entry)


@contextlib.contextmanager
def locked_entry() -> Iterator[Path]:
    """The cache's folder for a build here and now. No other process builds in it meanwhile."""
    from filelock import FileLock

    from .compiler import BuildError, require_tools

    require_tools()
    entry = _cache_entries(recipe.binary_key())[0]
    try:
        if entry.is_file():
            entry.unlink(missing_ok=True)
        entry.mkdir(parents=True, exist_ok=True)
        lock = FileLock(entry / "lock")
        try:
            lock.acquire(timeout=0)
        except TimeoutError:
            say(f"waiting for another process to finish compiling in {entry}")
            lock.acquire()
        try:
            yield entry
        finally:
            lock.release()
    except OSError as error:
        raise BuildError(
            f"paddle-safeops could not build in {entry}: {error}. "
            "Set PADDLE_SAFEOPS_CACHE to a writable directory."
        ) from error


def build_into(directory: Path) -> Path:
    """Compile, and publish the library in one step. The caller has ``directory`` to itself."""
    from .compiler import compile_library, move_self_test, require_tools

    require_tools()
    with_cuda = cuda.find_toolkit() is not None
    wait = "several minutes" if with_cuda else "a minute or two"
    say(f"compiling kernels for Paddle {paddle.__version__}, once; this takes {wait}")
    if paddle.is_compiled_with_cuda() and not with_cuda:
        say("nvcc was not found, so the ops will take CPU tensors only; CUDA_HOME can point to it")
    # From a build that was killed, or damaged since.
    for stale in [*directory.glob("scratch-*"), *directory.glob(f"{recipe.MODULE}-*")]:
        if stale.is_dir():
            shutil.rmtree(stale, ignore_errors=True)
        else:
            stale.unlink()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=directory) as scratch:
        built = compile_library(Path(scratch))
        move_self_test(Path(scratch), directory)
        return built.replace(directory / _file_name(built))


def _cache_entries(binary_key: str) -> list[Path]:
    stem = f"paddle-{paddle.__version__}-{binary_key}"
    return [cache_root() / f"{stem}-{toolchain}" for toolchain in recipe.toolchain_keys()]


def _file_name(library: Path) -> str:
    """Holds the checksum, because loading a truncated library would kill the process."""
    return f"{recipe.MODULE}-{zlib.crc32(library.read_bytes()):08x}.so"


def _intact(directory: Path) -> Path | None:
    for path in _matches(directory, "*.so"):
        with contextlib.suppress(OSError):
            if path.name == _file_name(path):
                return path
    return None


def _matches(directory: Path, pattern: str) -> list[Path]:
    try:
        return sorted(directory.glob(pattern))
    except OSError:
        return []


def say(message: str) -> None:
    print(f"paddle-safeops: {message}", file=sys.stderr, flush=True)
