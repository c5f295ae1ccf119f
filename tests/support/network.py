"""A network namespace with only loopback, for code that listens on every interface."""

import os
import shutil

from support.processes import run


def isolation():
    """The words to put before a command so that it runs in a new one, or None if it cannot."""
    unshare = shutil.which("unshare")
    ip = shutil.which("ip", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    if not unshare or not ip:
        return None
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    prefix = [unshare, "--net", *as_root, "sh", "-c", '"$0" link set lo up && exec "$@"', ip]
    return prefix if run(*prefix, "true", seconds=30, check=False).returncode == 0 else None
