import os

import pytest

from support.processes import ROOT
from support.scripts import run_script

CALLS = os.environ.get("SAFEOPS_TEST_CALLS", "30000")


@pytest.mark.parametrize(
    "case", ["threads_and_fork", "changing_values", "changing_storage", f"many_calls {CALLS}"]
)
def test_in_a_child_process(case):
    run_script(ROOT / "tests/stress/concurrency.py", *case.split())
