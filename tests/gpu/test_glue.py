"""The CUDA branches of the glue, against the headers of a Paddle whose GPU wheel is not at hand.

They are compiled as C++20, as for a newer Paddle. Every other build covers C++17.
"""

import sysconfig
from pathlib import Path
from unittest import mock

import paddle
import pytest

from paddle_safeops._build import cuda
from support.processes import ROOT, run

SOURCES = [
    *("glue/gpu.cc", "units/paddle_glue.cc", "units/python_glue.cc"),
    *("self_test/verdict.cc", "self_test/program/main.cc", "self_test/program/trial.cc"),
]


@pytest.mark.parametrize("source", SOURCES)
def test_compiles_with_cuda_on(source):
    with mock.patch.object(paddle, "is_compiled_with_cuda", return_value=True):
        toolkit = cuda.find_toolkit()
    assert toolkit, "nvcc is needed"
    headers = Path(paddle.sysconfig.get_include())
    python = sysconfig.get_path("include")
    folders = [ROOT / "custom_ops", headers, headers / "third_party", python]
    run(
        *("g++", "-std=c++20", "-fsyntax-only", "-w"),
        *("-DPADDLE_WITH_CUDA", "-DPADDLE_WITH_CUSTOM_KERNEL", "-DSAFEOPS_PADDLE_RELEASE=0"),
        *(f"-I{folder}" for folder in [*folders, *cuda.include_dirs(toolkit)]),
        ROOT / "custom_ops/safeops" / source,
    )
