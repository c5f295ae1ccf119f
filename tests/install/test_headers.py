"""The public headers, as the author of another op uses them."""

import re
import shutil
import sys

import pytest

import paddle_safeops as so
from support.processes import ROOT, run, run_python

EXAMPLE = ROOT / "examples/custom_op"
HERE = ROOT / "tests/install/headers"

USE = """
    import sys, zlib
    import numpy as np, paddle
    from paddle.utils import cpp_extension

    folder, include, *sources = sys.argv[1:]
    flags = ["-std=c++17", "-DPADDLE_NO_PYTHON", "-O1", "-g0"]
    ops = cpp_extension.load(
        "example", sources, flags, extra_include_paths=[include], build_directory=folder
    )
    assert "paddle_safeops" not in sys.modules
    paddle.set_device("cpu")

    signal, window = np.arange(40, dtype="float32"), np.hanning(8).astype("float32")
    frames = ops.frames(paddle.to_tensor(signal)[::2], paddle.to_tensor(window), 3)
    windows = np.lib.stride_tricks.sliding_window_view(signal[::2], 8)
    np.testing.assert_array_equal(frames.numpy(), windows[::3] * window)
    try:
        ops.frames(paddle.to_tensor(window), paddle.to_tensor(signal), 1)
    except OSError as error:
        assert "the window must fit" in str(error)
    else:
        sys.exit("a window longer than the signal was accepted")

    for dtype in "bool", "float16", "int64", "complex64":
        x = (np.arange(24) % 5).reshape(2, 3, 4).astype(dtype)
        dense = ops.reversed_transpose(paddle.to_tensor(x))
        np.testing.assert_array_equal(dense.numpy(), x.transpose(2, 0, 1)[3:0:-1])
"""


def test_example_op_and_contiguous(tmp_path):
    sources = EXAMPLE / "frames.cc", HERE / "dense_views.cc"
    run_python(USE, tmp_path, so.get_include(), *sources, seconds=180)


def test_op_in_the_manual(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/writing-ops.md").read_text(), re.S)
    run(sys.executable, "-c", f"import zlib\n{code}", cwd=tmp_path)


def test_offsets_and_tiles_without_paddle(tmp_path):
    folders = so.get_include(), EXAMPLE, ROOT / "tests/native/emulator"
    flags = "-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"
    built = tmp_path / "check"
    run("g++", *flags, *(f"-I{f}" for f in folders), "-c", HERE / "host.cc", "-o", f"{built}.o")
    run("g++", *flags, f"{built}.o", "-o", built)
    run(built, UBSAN_OPTIONS="halt_on_error=1", ASAN_OPTIONS="detect_leaks=0")


def test_users_own_headers_are_not_hidden(tmp_path):
    """Our include path comes first, so any name on it but safeops/ would win over the user's."""
    headers = "core/base.h", "base/dims.h", "cpu/device.h", "cuda/device.h"
    lines = ['#include "safeops/offsets.h"']
    for number, header in enumerate(headers):
        path = tmp_path / "include" / header
        path.parent.mkdir(parents=True)
        path.write_text(f"constexpr int kOwn{number} = {number};\n")
        lines += [f'#include "{header}"', f"static_assert(kOwn{number} == {number});"]
    lines.append("bool fits() { return safeops::make_offsets<float>({2}, {1}).has_value(); }")
    # Not beside the headers, where the compiler would look before either include path.
    source = tmp_path / "op.cc"
    source.write_text("\n".join(lines) + "\n")
    folders = so.get_include(), tmp_path / "include"
    run("g++", "-std=c++17", "-fsyntax-only", *(f"-I{folder}" for folder in folders), source)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_example_kernel_compiles_with_nvcc(tmp_path):
    flags = "-std=c++17", "-arch=sm_80", "-Werror=all-warnings", f"-I{so.get_include()}"
    run("nvcc", *flags, "-c", EXAMPLE / "frames_kernel.cu", "-o", tmp_path / "kernel.o")
