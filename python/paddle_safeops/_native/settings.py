"""Process-wide settings: the CPU kernels' threads and instruction set, and index checks on GPUs."""

from __future__ import annotations

from typing import Literal

from .library import native


def get_num_threads() -> int:
    """Return the most threads that one op uses on the CPU.

    Returns:
        An int from 1 to 1024. See ``set_num_threads`` for the default.

    Example:
        >>> import paddle_safeops as so
        >>> so.get_num_threads() >= 1
        True
    """
    return int(native.get_num_threads())


def set_num_threads(count: int) -> None:
    """Set the most threads that one op uses on the CPU, for the whole process.

    The default is ``PADDLE_SAFEOPS_NUM_THREADS``. Without that, it is the cores that the process
    may use, within its cgroup v2 quota and within ``OMP_NUM_THREADS`` if you have set that before
    importing Paddle. Small inputs always use one thread. The threads are not Paddle's, and are safe
    to use after a fork.

    Args:
        count: An integer from 1 to 1024.

    Raises:
        TypeError: ``count`` is not an integer.
        ValueError: ``count`` is out of range.

    Example:
        >>> import paddle_safeops as so
        >>> before = so.get_num_threads()
        >>> so.set_num_threads(3)
        >>> so.get_num_threads()
        3
        >>> so.set_num_threads(before)
    """
    native.set_num_threads(count)


def instruction_sets() -> list[str]:
    """Return the instruction sets that the CPU kernels can use on this processor.

    Returns:
        Those of "portable", "avx2" and "avx512" that it runs, in that order, so the best is last.
        "avx512" runs the AVX2 kernels, since wider ones were no faster, and on Intel's processors
        also chooses copy loops that suit them.

    Example:
        >>> import paddle_safeops as so
        >>> so.instruction_sets()[0]
        'portable'
    """
    return list(native.instruction_sets())


def get_instruction_set() -> str:
    """Return the instruction set that the CPU kernels use.

    Returns:
        One of ``instruction_sets()``.

    Example:
        >>> import paddle_safeops as so
        >>> so.get_instruction_set() in so.instruction_sets()
        True
    """
    return str(native.get_instruction_set())


def set_instruction_set(name: str) -> None:
    """Choose the instruction set of the CPU kernels, for the whole process.

    The default is ``PADDLE_SAFEOPS_ISA`` or else the best one. Results do not depend on it.

    Args:
        name: One of ``instruction_sets()``.

    Raises:
        TypeError: ``name`` is not a str.
        ValueError: ``name`` is unknown, or this processor does not run it.

    Example:
        >>> import paddle_safeops as so
        >>> before = so.get_instruction_set()
        >>> so.set_instruction_set("portable")
        >>> so.get_instruction_set()
        'portable'
        >>> so.set_instruction_set(before)
    """
    native.set_instruction_set(name)


def get_index_checks() -> str:
    """Return when a GPU reports an index that is out of range.

    Returns:
        "immediate" or "deferred", as ``set_index_checks`` describes. Capturing a CUDA graph defers
        checks without changing this.

    Example:
        >>> import paddle_safeops as so
        >>> so.get_index_checks() in ("immediate", "deferred")
        True
    """
    return str(native.get_index_checks())


def set_index_checks(mode: Literal["immediate", "deferred"]) -> None:
    """Choose when a GPU reports a position in an index array that is out of range.

    The mode holds for the whole process. The default is ``PADDLE_SAFEOPS_INDEX_CHECKS`` or else
    "immediate". Checks are always deferred while a CUDA graph is captured, and always immediate on
    the CPU.

    Args:
        mode: "immediate" waits for the GPU, and raises before anything is written. "deferred" does
            not wait: a bad position reads as zero, and a write to it is dropped. The first one is
            raised as ``IndexError`` by a later op on that GPU or by ``check_indices``, or else is
            printed when the process exits.

    Raises:
        TypeError: ``mode`` is not a str.
        ValueError: ``mode`` is neither of the two.

    Example:
        >>> import paddle_safeops as so
        >>> before = so.get_index_checks()
        >>> so.set_index_checks("deferred")
        >>> so.get_index_checks()
        'deferred'
        >>> so.set_index_checks(before)
    """
    native.set_index_checks(mode)


def check_indices() -> None:
    """Wait for every GPU that has run a deferred index check, and raise what it has found.

    Without such a GPU this does nothing. See ``set_index_checks``.

    Raises:
        IndexError: A position was out of range. The message names the op, the GPU, the position and
            the axis. Each GPU keeps only its first, and that is raised once.
        RuntimeError: A CUDA graph is being captured on such a GPU. Call this after a replay.

    Example:
        >>> import paddle
        >>> import paddle_safeops as so
        >>> before = so.get_index_checks()
        >>> so.set_index_checks("deferred")
        >>> picked = so.getitem(paddle.arange(5), paddle.to_tensor([4, 0]))
        >>> so.check_indices()  # from here on, picked is known to be right
        >>> picked.tolist()
        [4, 0]
        >>> so.set_index_checks(before)
    """
    native.check_indices()
