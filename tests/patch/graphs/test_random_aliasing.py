"""Random programs of views, writes, branches and loops give NumPy's values and eager gradients.

SAFEOPS_TEST_EXAMPLES multiplies the number of programs, for a long run.
"""

import json
import os
import sys
from pathlib import Path

import pytest

from paddle_safeops._versions import paddle_is_before
from support.processes import ROOT, run

IS_2_6 = paddle_is_before(3, 0)
BATCHES = range(int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 1)))
PROGRAMS = 2 if IS_2_6 else 5
WAYS = ["full", "full_gradients", "loaded"]
WAYS += ["bytecode", "bytecode_gradients"] * (not IS_2_6 or sys.version_info < (3, 12))
# The Predictor of 3.0 needs a model with parameters, and Paddle2ONNX is installed from 3.3.
WAYS += ["predictor"] if IS_2_6 else ["static", "static_saved"]
WAYS += ["predictor", "patched_predictor", "onnx"] * (not paddle_is_before(3, 3))


def outcomes_of(first, count, ways):
    search = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    script = Path(__file__).with_name("alias_runs.py")
    child = run(sys.executable, script, first, count, *ways, seconds=300, PYTHONPATH=search)
    lines = (line.partition(" ") for line in child.stdout.splitlines())
    outcomes = [json.loads(rest) for word, _, rest in lines if word == "outcome"]
    assert len(outcomes) == count * len(ways)
    return outcomes


@pytest.mark.parametrize("batch", BATCHES)
def test_none_is_wrong(batch):
    outcomes = outcomes_of(2 + batch * PROGRAMS, PROGRAMS, WAYS)
    assert not [each for each in outcomes if each[2] in ("wrong", "failed")]
    assert any(kind == "right" for _, _, kind, _ in outcomes)


_RARE = {
    "a gradient that starts before a write of a constant": (10243, "full_gradients"),
    "a returned input that a loop writes to": (10194, "loaded"),
    "a slice of unknown size beside a position in a tensor": (10151, "loaded"),
    "a branch that gives a constant": (10229, "predictor"),
    "a branch without results": (10158, "onnx"),
    "a branch that gives a tensor twice": (20064, "onnx"),
    "a branch without results in training": (30960, "full_gradients"),
    "a detached result with a gradient of its own": (30784, "bytecode_gradients"),
    "a loop without gradients inside a branch with some": (30080, "full_gradients"),
    "a branch that only detaches": (40199, "onnx"),
    "a reshape that is a view for one batch size": (41585, "onnx"),
    "a branch with only a constant": (30026, "onnx"),
    "a gradient that two writes in turn bring to a constant": (30197, "full_gradients"),
}


@pytest.mark.slow
@pytest.mark.skipif(paddle_is_before(3, 3), reason="these were found there")
@pytest.mark.parametrize(("seed", "way"), _RARE.values(), ids=_RARE)
def test_a_rare_program(seed, way):
    assert outcomes_of(seed, 1, [way]) == [[seed, way, "right", ""]]


@pytest.mark.slow
@pytest.mark.skipif(paddle_is_before(3, 3), reason="it was found there")
def test_a_graph_that_is_refused_at_its_end_can_be_freed():
    """The process, which must end well, would abort."""
    ((_, _, kind, _),) = outcomes_of(40564, 1, ["full"])
    assert kind == "refused"
