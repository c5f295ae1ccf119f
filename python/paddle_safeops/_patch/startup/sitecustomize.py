"""Python imports this as it starts, when the `run` or `audit` command has put it on the path."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import json
import os
import sys
import warnings
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from types import ModuleType
from typing import Any

#: Unpickling one of our names imports its module first, and the patch could not use that
#: module while it is half imported.
TRIGGERS = ("paddle", "paddle_safeops._build", "paddle_safeops._native", "paddle_safeops._ops")


class PatchAfterImport:
    """An import finder that waits for Paddle, or for a part of this package that imports it."""

    def __init__(self, families: list[str] | None, report: bool, audit_folder: str | None) -> None:
        self._families, self._report, self._audit_folder = families, report, audit_folder

    def find_spec(self, name: str, path: Any, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in TRIGGERS:
            return None
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            if self not in sys.meta_path:
                return execute(module)
            sys.meta_path.remove(self)
            try:
                warnings.filterwarnings("ignore", "No ccache found", UserWarning)  # as _versions
                execute(module)
                self._patch()
            except ImportError as error:
                # By its name, since the package that holds the class may be what has failed.
                if type(error).__name__ != "UnsupportedPaddleError":
                    raise
                raise SystemExit(str(error)) from None

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec

    def _patch(self) -> None:
        if importlib.util.find_spec("paddle_safeops") is None:  # a child in another environment
            print(f"paddle-safeops: not installed for {sys.executable}", file=sys.stderr)
            return
        module = getattr(sys.modules["__main__"].__spec__, "name", None)
        if module == "paddle_safeops.__main__" or os.path.basename(sys.argv[0]) == "paddle-safeops":
            return  # one of our commands, started by the script
        import paddle_safeops

        try:
            paddle_safeops.patch(self._families)
        except (paddle_safeops.BuildError, ValueError) as error:
            # Not an Exception, which a script's `try: import paddle` might swallow.
            raise SystemExit(str(error)) from None
        if self._audit_folder:
            with paddle_safeops._versions.importing_internals():
                from paddle_safeops._audit.watching import session

            session.join(self._audit_folder)
        if self._report:
            atexit.register(lambda: print(paddle_safeops.patch_report(), file=sys.stderr))


def run_hidden_sitecustomize() -> None:
    """The environment may have one of its own, further along the path."""
    rest = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", rest)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if request := os.environ.get("_PADDLE_SAFEOPS_PATCH"):
    sys.meta_path.insert(0, PatchAfterImport(**json.loads(request)))
run_hidden_sitecustomize()
