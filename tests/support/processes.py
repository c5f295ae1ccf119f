import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command, seconds=600, check=True, cwd=None, **environment):
    """Run a command that may crash or hang. A variable set to None is removed."""
    merged = {k: str(v) for k, v in (os.environ | environment).items() if v is not None}
    finished = subprocess.run(
        ["timeout", "-s", "KILL", str(seconds), *map(str, command)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=merged,
    )
    assert not check or finished.returncode == 0, finished.stdout + finished.stderr
    return finished


def run_python(code, *arguments, python=sys.executable, **options):
    return run(python, "-W", "ignore", "-c", textwrap.dedent(code), *arguments, **options)
