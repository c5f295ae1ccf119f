"""For test files whose cases change the process or may crash it. Each runs itself as the child."""

import json
import os
import sys
import traceback

import pytest

from support.processes import ROOT, run


def report(name, case, *arguments):
    """In the child: run one case, and print how it ended."""
    try:
        case(*arguments)
        failure = None
    except (Exception, pytest.fail.Exception):
        failure = traceback.format_exc()
    print("\noutcome", json.dumps([name, failure]), flush=True)


def give_up(reason):
    """In the child: skip every case."""
    print("\nskip", reason, flush=True)
    sys.exit()


def run_cases(script, *arguments, **environment):
    """Run the child. Returns a function that fails unless the case of a given name passed."""
    search = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    command = sys.executable, "-W", "ignore", script, *arguments
    child = run(*command, seconds=180, check=False, PYTHONPATH=search, **environment)
    failures = {}
    for word, _, rest in (line.partition(" ") for line in child.stdout.splitlines()):
        if word == "skip":
            pytest.skip(rest)
        if word == "outcome":
            failures.update([json.loads(rest)])
    died = f"the child ended with status {child.returncode}\n{child.stderr[-3000:]}"

    def check(name):
        if failure := failures.get(name, died):
            pytest.fail(failure, pytrace=False)
        assert child.returncode == 0, died

    return check
