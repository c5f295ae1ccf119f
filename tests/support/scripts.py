import os
import sys

from support.processes import ROOT, run


def run_script(path, *arguments):
    """Run a file that imports the test support, and show only the end of what it printed."""
    search = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    finished = run(sys.executable, "-W", "ignore", path, *arguments, check=False, PYTHONPATH=search)
    assert finished.returncode == 0, finished.stdout[-600:] + finished.stderr[-5000:]
