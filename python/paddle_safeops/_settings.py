"""Process-wide settings of the CPU kernels. No result depends on them."""

from __future__ import annotations

from ._library import native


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
