"""Correct and fast indexing, gathers, scatters and detection ops for PaddlePaddle.

Each name is imported when it is first used, so importing the package does not import Paddle.
"""

import importlib as _importlib
import typing as _typing

from . import _versions
from ._versions import UnsupportedPaddleError as UnsupportedPaddleError

__version__ = "0.3.0"


def load_ipython_extension(shell: _typing.Any) -> None:
    """``%load_ext paddle_safeops`` patches Paddle, and adds the cell magic ``%%safeops_audit``."""
    _import("._notebook").load(shell)


def unload_ipython_extension(shell: _typing.Any) -> None:
    _import("._patch").unpatch()


def _import(module: str) -> _typing.Any:
    _versions.require_paddle()
    with _versions.importing_internals():
        return _importlib.import_module(module, __name__)


if _typing.TYPE_CHECKING:
    from ._api import *  # noqa: F403
    from ._audit.watching.session import audit as audit
    from ._patch import patch as patch
    from ._patch import unpatch as unpatch
    from ._patch.report import patch_report as patch_report
else:
    #: The names that are not in _api, since their modules take as long to import as all the rest.
    _APART = {
        "audit": "._audit.watching.session",
        "patch": "._patch",
        "patch_report": "._patch.report",
        "unpatch": "._patch",
    }

    def __getattr__(name):
        if name == "__all__":
            return sorted([*_import("._api").__all__, *_APART, "UnsupportedPaddleError"])
        if name.startswith("_") or not (name in _APART or name in _import("._api").__all__):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(_import(_APART.get(name, "._api")), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__getattr__("__all__")})
