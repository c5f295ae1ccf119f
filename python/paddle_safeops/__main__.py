"""The command line: ``python -m paddle_safeops build``."""

from __future__ import annotations

import argparse

from . import BuildError, __version__, load
from ._build import store


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m paddle_safeops")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("build", help="compile the kernels now, and print the library's path")
    parser.parse_args()
    try:
        load()
    except BuildError as error:
        raise SystemExit(str(error)) from None
    print(store.find_library())


if __name__ == "__main__":
    main()
