"""Compares what a zero-size input gives with what PyTorch's namesake gives."""

import functools
import os
import pickle
import re
import subprocess
from pathlib import Path

import numpy as np

from .calls import Sample, mapped
from .cases import TORCH
from .catalogue import samples_of
from .operands import Words

#: Samples that PyTorch has no call for.
_UNLIKE = re.compile(
    r"lambda|[(| ]nn\.|paddle\.ones|direction=|use_softmax=|Transformer|MultiHead|^init\.[A-Z]|"
    r"\.(abs_|bfloat16|item|numpy|ormqr) |unique .*True"
)
#: PyTorch's own faults: uninitialised memory, the input's shape, and rank 0 for any matrix.
_WRONG_IN_TORCH = re.compile(
    r"multi_?(label_?)?margin_?loss a|pixel_?unshuffle|lstsq c", re.IGNORECASE
)
#: Where PyTorch refuses but the answer is plain, so that a script may rely on stock's.
_PLAIN = re.compile(
    r"bilinear|conv.d_?transpose|"  # a sum of no terms
    r"multi_?label_?margin_?loss|"  # a mean of no terms, which is NaN
    r"\.(gather|index_select) ",  # zeros, as docs/patching.md says
    re.IGNORECASE,
)


class Torch:
    """A process that each child asks in its turn."""

    def __init__(self, python):
        script = Path(__file__).with_name("torch_side.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([python, "-I", script], **pipes)
        self._ask("paddle.abs", [((), {})], [])  # the import takes longer than a case may

    def _ask(self, *request):
        """A child that was killed may have left its answer, so each bears the asker's number."""
        self._process.stdin.write(pickle.dumps((os.getpid(), *request)))
        self._process.stdin.flush()
        while True:
            asker, answer = pickle.load(self._process.stdout)
            if asker in (os.getpid(), None):
                return answer

    def outcome(self, name, sample, ours, empty=None):
        def plain(operand):
            if not isinstance(operand.value, np.ndarray):
                return operand.value
            has_gradient = operand.has_gradient and not sample.is_in_place
            return {"values": operand.value, "has_gradient": has_gradient}

        words = Words(empty)
        parts = [mapped(plain, words.read(part)) for part in sample.text.split("|")]
        return self._ask(name, parts, ours.parameters)

    def cases_of(self, name, function):
        for number, text in enumerate(samples_of(name)):
            sample = Sample(function, text, name.endswith("_"))
            if _UNLIKE.search(f"{name} {text}") or not sample.operands()[1]:
                continue
            ours = sample.run()
            theirs = self.outcome(name, sample, ours)
            if not theirs or "results" not in ours.seen:
                continue
            # The sample shows how far the two mean the same. A random op agrees in shapes alone.
            agreed = [
                aspect
                for aspect in ("shapes", "results", "gradients")
                if "results" in theirs and not _difference(aspect, ours.seen, theirs)
            ]
            if "shapes" not in agreed:
                fault = f"the sample means something else in PyTorch: {theirs.get('error')}"
                yield TORCH, f"{name}#{number}", lambda fault=fault: fault
            for letter in sample.operands()[1] if "shapes" in agreed else []:
                check = functools.partial(self._compare, name, sample, letter, agreed, ours)
                yield TORCH, f"{name}#{number} {letter}=0", check

    def _compare(self, name, sample, letter, agreed, usual):
        ours = sample.run(empty=letter)
        if "results" not in ours.seen or _WRONG_IN_TORCH.search(f"{name} {letter}"):
            return None
        theirs = self.outcome(name, sample, ours, letter)
        if "results" not in theirs:
            made_up = [x for x in ours.seen["results"] if x is not None and x.size]
            if not made_up or _PLAIN.search(f"{name} "):
                return None
            return f"gives {_text(made_up[0])}, where PyTorch has none: {theirs['error']}"
        for a, *others in zip(*(each["results"] for each in (ours.seen, usual.seen, theirs))):
            if a is not None and all(b is not None and a.dtype != b.dtype for b in others):
                return f"gives {a.dtype}, unlike the sample itself and PyTorch"
        return next(filter(None, (_difference(each, ours.seen, theirs) for each in agreed)), None)


def _text(x):
    return f"{x.ravel()[:2]} of shape {list(x.shape)}"


def _difference(aspect, ours, theirs):
    part = "results" if aspect == "shapes" else aspect
    for a, b in zip(ours.get(part, []), theirs.get(part, [])):
        if a is None or b is None:  # no gradient is as good as one of zeros
            if part == "gradients" and (np.any(a) or np.any(b)):
                return "only one has a gradient"
        elif a.shape != b.shape or not (
            aspect == "shapes" or np.allclose(a, b, 1e-3, 1e-4, equal_nan=True)
        ):
            return f"{part}: {_text(a)}, where PyTorch has {_text(b)}"
    return None
