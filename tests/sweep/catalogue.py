"""Finds Paddle's public functions, methods and layers, and the samples of each."""

import importlib
import re
from collections import defaultdict
from pathlib import Path

import paddle

MODULES = [
    "linalg",
    "fft",
    "nn",
    "nn.functional",
    "nn.init",
    "nn.initializer",
    "geometric",
    "text",
    "vision.ops",
]


def public():
    """By name, such as `functional.pad`. An object with several names is listed once."""
    owners = {"paddle": paddle}
    for name in MODULES:
        try:
            owners[name.split(".")[-1]] = importlib.import_module(f"paddle.{name}")
        except ModuleNotFoundError:  # nn.init is from Paddle 3.2
            continue
    found = {}
    for prefix, owner in (owners | {"Tensor": paddle.Tensor}).items():
        for name in sorted(getattr(owner, "__all__", None) or dir(owner)):
            function = getattr(owner, name, None)
            if callable(function) and not name.startswith("_"):
                found.setdefault(id(function), (f"{prefix}.{name}", function))
    return dict(found.values())


def _read():
    samples, reasons = defaultdict(list), {}
    for line in Path(__file__).with_name("samples.txt").read_text().splitlines():
        if row := re.fullmatch(r"([\w. ]+)([:!]) (.*)", line):
            for name in row[1].split():
                if row[2] == ":":
                    samples[name].append(row[3])
                else:
                    reasons[name] = row[3]
    return dict(samples), reasons


_SAMPLES, _REASONS = _read()


def samples_of(name):
    bare = name.split(".")[1]
    if bare in _REASONS:
        return []
    return _SAMPLES.get(name) or _SAMPLES.get(bare) or _SAMPLES.get(bare.removesuffix("_"), [])


def unaccounted():
    """The names with neither a sample nor a reason."""
    return [name for name in public() if not (samples_of(name) or name.split(".")[1] in _REASONS)]
