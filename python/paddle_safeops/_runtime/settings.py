"""Process-wide settings: the CPU kernels' threads and instruction set, and index checks on GPUs."""

from __future__ import annotations

from typing import Literal

from .library import native


def get_num_threads() -> int:
    """Return the most threads that one op uses."""
    return int(native.get_num_threads())


def set_num_threads(count: int) -> None:
    """Set the most threads that one op uses, from 1 to 1024. Small inputs always use one."""
    native.set_num_threads(count)


def instruction_sets() -> list[str]:
    """Return which of "portable", "avx2" and "avx512" this processor runs, best last."""
    return list(native.instruction_sets())


def get_instruction_set() -> str:
    """Return the instruction set in use."""
    return str(native.get_instruction_set())


def set_instruction_set(name: str) -> None:
    """Force one of ``instruction_sets()``."""
    native.set_instruction_set(name)


def get_index_checks() -> str:
    """Return when a GPU reports an index that is out of range: "immediate" or "deferred"."""
    return str(native.get_index_checks())


def set_index_checks(mode: Literal["immediate", "deferred"]) -> None:
    """Choose when a gather or scatter on a GPU reports an index that is out of range.

    "immediate", the default, waits for the GPU and raises before anything is written. "deferred"
    does not wait: a bad position reads as zero or is not written, and ``IndexError`` comes from a
    later op on that GPU or from ``check_indices``. Checks are always deferred while a CUDA graph is
    captured, and always immediate on the CPU.
    """
    native.set_index_checks(mode)


def check_indices() -> None:
    """Wait for the GPUs, and raise ``IndexError`` if a deferred check has found a bad index."""
    native.check_indices()
