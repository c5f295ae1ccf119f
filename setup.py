"""Compiles the kernels ahead of time if the build can see a Paddle, as with --no-build-isolation.

Otherwise the package holds only the sources, and compiles them on first use.
"""

import importlib
import importlib.util
import shutil
import sys
from pathlib import Path
from types import ModuleType

import setuptools
from setuptools.command.build_ext import build_ext

AHEAD_OF_TIME = importlib.util.find_spec("paddle") is not None


def build_module(name: str) -> ModuleType:
    """A module of paddle_safeops._build, without importing the package around it."""
    package = sys.modules.setdefault("safeops_build", ModuleType("safeops_build"))
    package.__path__ = [str(Path(__file__).resolve().parent / "python/paddle_safeops")]
    return importlib.import_module(f"safeops_build._build.{name}")


class BuildKernels(build_ext):
    def run(self) -> None:
        if self.editable_mode or self.inplace:
            return  # the cache follows edits to the sources, which a built copy would not
        store = build_module("store")
        prebuilt = Path(self.build_lib, "paddle_safeops", store.PREBUILT).absolute()
        shutil.rmtree(prebuilt, ignore_errors=True)
        directory = prebuilt / build_module("recipe").binary_key()
        directory.mkdir(parents=True)
        # The verdict goes into the wheel, whose folder may be read-only once it is installed.
        build_module("autograd_check").problem(store.build_into(directory))


class Distribution(setuptools.Distribution):
    def has_ext_modules(self) -> bool:
        return AHEAD_OF_TIME


setuptools.setup(distclass=Distribution, cmdclass={"build_ext": BuildKernels})
