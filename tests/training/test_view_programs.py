"""Gradients through views and writes, in random programs, against a NumPy model."""

import json
import os

import pytest

from support.processes import run_python
from support.view_programs import OUR_VIEWS, PREAMBLE, STOCK_VIEWS, generate

RUNNER = """
    import json, sys, traceback, zlib, paddle_safeops as so

    so.patch()
    with open(sys.argv[1]) as file:
        preamble, programs = json.load(file)
    for program in programs:
        names = {}
        try:
            exec(preamble, names)
            exec(compile(program, "program", "exec"), names)
            outcome = None
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            (line,) = (frame.lineno for frame in frames if frame.filename == "program")
            outcome = f"line {line}, {program.splitlines()[line - 1]}\\n{error!r}"
        names.clear()
        print("outcome", json.dumps(outcome), flush=True)
"""


@pytest.mark.parametrize("order", [1, 2], ids=["first order", "second order"])
@pytest.mark.parametrize("views", [OUR_VIEWS, OUR_VIEWS + STOCK_VIEWS], ids=["ours", "all views"])
def test_programs(views, order, tmp_path):
    count = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 150))
    programs = [generate([order, seed], views, order) for seed in range(count)]
    path = tmp_path / "programs.json"
    path.write_text(json.dumps([PREAMBLE, programs]))

    child = run_python(RUNNER, path, seconds=120 + count // 10, check=False)
    lines = [line.partition(" ") for line in child.stdout.splitlines()]
    outcomes = [json.loads(rest) for word, _, rest in lines if word == "outcome"]
    if len(outcomes) < count:
        outcomes.append(f"status {child.returncode}\n{child.stderr}")
    failures = [pair for pair in zip(programs, outcomes) if pair[1]]
    if failures:
        program, outcome = min(failures, key=lambda pair: len(pair[0]))
        last = f"\n\nThe last to run ended in {outcomes[-1]}" if child.returncode else ""
        pytest.fail(
            f"{len(failures)} of {len(outcomes)} programs failed. The shortest:\n\n"
            f"{PREAMBLE}\n{program}\n\n{outcome}{last}",
            pytrace=False,
        )
    assert child.returncode == 0, child.stderr
