"""Runs Paddle's own tests with the patch and without, and lists those that pass only without it.

Usage: run.py CHECKOUT [REGEX]. The tests that assert one of stock's faults are named in faults.txt.
Any other such test gives status 1.
"""

import json
import os
import re
import signal
import sys
import tempfile
import unittest
import warnings
import zlib
from pathlib import Path

import numpy as np
import paddle

import paddle_safeops as so

SUBJECTS = (
    "getitem|setitem|as_strided|complex_view_op|diagonal_op|diagonal_scatter|flip|function_hook|"
    "gather_op|gather_nd_op|index_(add_op|fill|put_op|sample_op|select_.*)|inplace.*|.*_inplace|"
    "masked_(fill|scatter|select_op)|nonzero_api|(put|take)_along_axis_op|take|roll_op|"
    "reset_grad_inplace_version|saved_tensors_hooks|scatter_op|scatter_nd_op|select_scatter_op|"
    "set_value_op|slice_(op|scatter|var)|stride|strided_slice_op|tensor_fill_.*|tensor_unfold|"
    "tensor_register_hook|view_op_reuse_allocation|zero_dim_(?!sundry_static).*"
)
SECONDS_FOR_A_TEST = 120


def flattened(suite):
    for entry in suite:
        yield from flattened(entry) if isinstance(entry, unittest.TestSuite) else [entry]


def run_in_child(path, is_patched, done, log):
    """Logs each test before and after it runs, so that a crash is put down to the right one."""
    if is_patched:
        so.patch()
    for test in flattened(unittest.defaultTestLoader.loadTestsFromModule(__import__(path.stem))):
        if test.id() in done:
            continue
        print(json.dumps([test.id(), "crash"]), file=log, flush=True)
        signal.alarm(SECONDS_FOR_A_TEST)
        np.random.seed(zlib.crc32(test.id().encode()))
        result = unittest.TestResult()
        unittest.TestSuite([test]).run(result)
        errors = [text for _, text in result.errors + result.failures]
        print(json.dumps([test.id(), errors[0] if errors else None]), file=log, flush=True)


def errors_of(path, is_patched):
    """For each test of a file its error, or None."""
    errors = {}
    while True:
        with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryDirectory() as folder:
            if not (child := os.fork()):
                try:
                    os.chdir(folder)
                    for stream in 1, 2:
                        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
                    run_in_child(path, is_patched, errors, log)
                finally:
                    os._exit(0)
            _, status = os.waitpid(child, 0)
            log.seek(0)
            logged = dict(map(json.loads, log))
        errors |= logged
        if status == 0 or not logged:
            return errors


def main(checkout, pattern=""):
    folders = [Path(checkout, "test", name).resolve() for name in ("indexing", "legacy_test")]
    if not all(folder.is_dir() for folder in folders):
        sys.exit(f"{checkout} is not a checkout of Paddle with its test folder")
    sys.path[:0] = map(str, [*folders, folders[0].parent])
    lines = Path(__file__).with_name("faults.txt").read_text().splitlines()
    faults = [line for line in lines if line and not line.startswith("#")]
    warnings.simplefilter("ignore")
    paddle.disable_signal_handler()
    so.load()

    paths = (path for folder in folders for path in sorted(folder.glob("test_*.py")))
    ran = passed = excused = regressions = 0
    for path in paths:
        if not (re.fullmatch(f"test_({SUBJECTS})", path.stem) and re.search(pattern, path.stem)):
            continue
        patched = errors_of(path, is_patched=True)
        failed = {name: error for name, error in patched.items() if error}
        stock = errors_of(path, is_patched=False) if failed or not patched else {}
        if not patched:  # the file cannot be imported
            failed = dict.fromkeys(stock, "cannot be imported")
        ran, passed = ran + len(patched), passed + sum(not error for error in patched.values())
        print(f"{path.stem}: {len(patched)} tests, {len(failed)} fail under the patch", flush=True)
        for name, error in failed.items():
            if stock.get(name, "not run"):
                continue
            if any(re.fullmatch(fault, name) for fault in faults):
                excused += 1
            else:
                regressions += 1
                print(f"PASSES ONLY ON STOCK: {name}\n{error[-700:]}", flush=True)
    print(f"{passed} of {ran} tests pass under the patch. Of those that pass only on stock,")
    print(f"{excused} assert one of its faults, and {regressions} do not.")
    sys.exit(bool(regressions or not ran))


if __name__ == "__main__":
    main(*sys.argv[1:])
