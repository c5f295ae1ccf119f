"""Random programs give PyTorch's results under the patch, or fail where stock is not right either.

SAFEOPS_TEST_EXAMPLES sets their number, and SAFEOPS_TEST_TORCH names a Python that has PyTorch.
"""

import collections
import json
import os
import sys

import numpy as np
import pytest

from support import torch_programs
from support.processes import ROOT, run

TORCH = os.environ.get("SAFEOPS_TEST_TORCH")
CRASH = "crash"


def outcomes(framework, path, count, python=sys.executable):
    found = []
    while len(found) < count:
        command = python, "-W", "ignore", "-m", torch_programs.__name__, framework, path, len(found)
        child = run(*command, seconds=120 + count // 5, check=False, cwd=ROOT / "tests")
        lines = [line.partition(" ") for line in child.stdout.splitlines()]
        found += [json.loads(rest) for word, _, rest in lines if word == "outcome"]
        assert found, child.stderr
        if len(found) < count:
            found.append([[], CRASH])
    return found


def agree(a, b):
    """No gradient is as good as one of zeros."""
    return (len(a) == len(b) or not (a and b)) and np.allclose(a or 0, b or 0, 1e-6, 1e-6)


def verdict(outcome, reference):
    """A word and a line. The comparison ends where PyTorch refuses, or its numbers run away."""
    (seen, error), (due, _) = outcome, reference
    if error == CRASH:
        return "crashes", 0
    for line, right in enumerate(due):
        if not all((np.abs(values) < 1e6).all() for values in right):
            break
        if line == len(seen):
            return "fails", line
        if not all(map(agree, seen[line], right)):
            return "wrong", line
    return "right", None


@pytest.mark.skipif(not TORCH, reason="SAFEOPS_TEST_TORCH is not set")
def test_programs(tmp_path):
    count = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 400))
    programs = [torch_programs.generate(seed) for seed in range(count)]
    path = tmp_path / "programs.json"
    path.write_text(json.dumps(programs))
    references = outcomes("torch", path, count, TORCH)
    stock, patched = (outcomes(framework, path, count) for framework in ("stock", "patched"))

    counts, failures = collections.Counter(), []
    for seed, reference in enumerate(references):
        (theirs, _), (ours, line) = (verdict(each[seed], reference) for each in (stock, patched))
        counts.update(
            [f"stock {theirs}", f"patched {ours}", f"PyTorch refuses: {bool(reference[1])}"]
        )
        if ours in ("wrong", "crashes") or (ours, theirs) == ("fails", "right"):
            lines = programs[seed][0][: line + 1 if line else None]
            ending = f"{ours}, stock {theirs}: {patched[seed][1] or patched[seed][0][line]}"
            failures.append("\n".join([f"# seed {seed}", *lines, f"# {ending}"]))
    print(sorted(counts.items()))
    shortest = sorted(failures, key=lambda text: text.count("\n"))[:5]
    assert not failures, f"{len(failures)} programs, such as:\n\n" + "\n\n".join(shortest)
    # Or the programs would show nothing.
    assert counts["PyTorch refuses: False"] > 0.6 * count
    lacking = sum("AttributeError" in (error or "") for _, error in patched)  # in an older Paddle
    assert counts["patched right"] > max(0.9 * (count - lacking), 0.4 * count)
    assert counts["stock wrong"] > 0.05 * count
