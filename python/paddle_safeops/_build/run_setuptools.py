"""Builds the library with paddle.utils.cpp_extension. Runs as a script, in a scratch directory.

It has a process of its own because Paddle's BuildExtension prints, patches setuptools' classes
and, from 3.3 on, loads what it has built.
"""

from __future__ import annotations

import copy
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import setuptools
from paddle.utils import cpp_extension
from setuptools.command.build_ext import build_ext

_MAX_JOBS = 8  # a compiler that reads Paddle's headers takes about a gigabyte


class ParallelBuild(cpp_extension.BuildExtension):  # type: ignore[misc]
    """Compiles files side by side on every Paddle version, and stops at a failed one."""

    def run(self) -> None:
        build_ext.run(self)  # without the Python stub that Paddle 3.3 adds

    def build_extension(self, extension: setuptools.Extension) -> None:
        compile_files = self.compiler.compile
        jobs = int(os.environ.get("MAX_JOBS") or min(len(os.sched_getaffinity(0)), _MAX_JOBS))

        def compile_one(source: str, options: dict[str, Any]) -> list[str]:
            objects: list[str] = compile_files([source], **copy.deepcopy(options))
            if not all(map(os.path.exists, objects)):  # Paddle 3.3 only prints the failure
                raise SystemExit(f"error: could not compile {source}")
            return objects

        def compile_all(sources: list[str], **options: Any) -> list[str]:
            with ThreadPoolExecutor(jobs) as pool:
                results = pool.map(lambda source: compile_one(source, options), sources)
                return [path for objects in results for path in objects]

        self.compiler.compile = compile_all
        super().build_extension(extension)


def main(recipe: dict[str, Any]) -> None:
    extension = cpp_extension.CppExtension(
        sources=recipe["sources"],
        include_dirs=recipe["extra_include_paths"],
        extra_compile_args={"cxx": recipe["extra_cxx_cflags"], "nvcc": recipe["extra_cuda_cflags"]},
        extra_link_args=recipe["extra_ldflags"],
    )
    extension.name = recipe["name"]
    # Paddle is always loaded first. A search path into this environment would only mislead a
    # wheel that is installed in another.
    extension.runtime_library_dirs = []
    setuptools.setup(
        name=extension.name,
        ext_modules=[extension],
        packages=[],
        cmdclass={"build_ext": ParallelBuild},
        script_args=["--quiet", "build_ext", "--build-lib", ".", "--build-temp", "objects"],
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
