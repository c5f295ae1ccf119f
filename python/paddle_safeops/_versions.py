"""Tells whether Paddle is missing, too old or newer than this package, and words the refusal.

Importing this module does not import Paddle.
"""

from __future__ import annotations

import contextlib
import importlib.util
import re
import warnings
from collections.abc import Iterable, Iterator


class UnsupportedPaddleError(ImportError):
    """This Paddle has changed something that the patch or the package rests on.

    The message names each change, and the families that can still be patched. Nothing has been
    patched by the call that raises it.

    Example:
        >>> import paddle_safeops as so
        >>> try:
        ...     scope = so.patch()
        ... except so.UnsupportedPaddleError:
        ...     scope = so.patch("nonzero")
        >>> so.unpatch()
    """


def require_paddle() -> None:
    """pip cannot do this, since the package does not depend on one build of Paddle."""
    if importlib.util.find_spec("paddle") is None:
        raise ImportError(
            "paddle-safeops needs PaddlePaddle: "
            "run `pip install paddlepaddle`, or `pip install paddlepaddle-gpu` for CUDA"
        )

    mute_ccache_warning()
    import paddle

    if paddle_is_before(2, 6):
        raise ImportError(
            f"paddle-safeops needs PaddlePaddle 2.6 or newer, found {paddle.__version__}"
        )


def mute_ccache_warning() -> None:
    """Importing Paddle gives it, and beside our first build it would seem to be about that."""
    warnings.filterwarnings("ignore", "No ccache found", UserWarning)


def paddle_is_before(major: int, minor: int) -> bool:
    import paddle

    version = tuple(map(int, re.findall(r"\d+", paddle.__version__)[:2]))
    return (0, 0) < version < (major, minor)  # builds from source call themselves 0.0.0


def is_newer() -> bool:
    """A build from source counts as newer, since its version says nothing."""
    from ._build.recipe import paddle_is_newer  # which imports Paddle

    return paddle_is_newer()


def refusal(verb: str, reasons: Iterable[str], families: Iterable[str] = ()) -> Exception:
    """``families`` are those that can still be patched."""
    import paddle

    from ._build.recipe import NEWEST_PADDLE

    version = paddle.__version__
    if version.startswith("0.0.0"):
        version += " (a build from source)"
    newest = ".".join(map(str, NEWEST_PADDLE))
    remedy = f"Install a Paddle from 2.6 to {newest}, or look for a newer paddle-safeops."
    if usable := list(families):
        remedy += (
            f" The other families can still be patched, with `--only {','.join(usable)}` "
            f"or patch({usable})."
        )
    lines = [f"  - {reason}" for reason in reasons]
    return UnsupportedPaddleError(
        "\n".join([f"paddle-safeops cannot {verb} Paddle {version}:", *lines, remedy])
    )


def moved_internal(error: Exception) -> str:
    return f"an internal of Paddle's has moved ({type(error).__name__}: {error})"


@contextlib.contextmanager
def importing_internals() -> Iterator[None]:
    """On a Paddle that we know, such an error is a bug, and keeps its traceback."""
    try:
        yield
    except (AttributeError, ImportError) as error:
        if isinstance(error, UnsupportedPaddleError) or not is_newer():
            raise
        raise refusal("work with", [moved_internal(error)]) from error
