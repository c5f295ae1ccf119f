"""The command line: ``python -m paddle_safeops {build,doctor,run}``."""

from __future__ import annotations

import argparse

from . import BuildError, __version__, _doctor, load
from ._build import server, store
from ._patch import choose, launch
from ._patch.families import FAMILIES


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    try:
        if options.command == "build" and options.server:
            print(server.ensure_library())
        elif options.command == "build":
            load()
            print(store.find_library())
        elif options.command == "doctor":
            raise SystemExit(_doctor.main(options.device, options.large, options.json))
        else:
            script = options.script
            arguments = script if options.module is None else ["-m", *options.module, *script]
            if arguments in ([], ["-m"]):
                parser.error("run needs a script, or -m and a module")
            launch.run(arguments, options.only, options.report)
    except BuildError as error:
        raise SystemExit(str(error)) from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m paddle_safeops")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    build = commands.add_parser("build", help="compile the kernels, and print the library's path")
    build.add_argument("--server", action="store_true", help="the library for C++ servers instead")

    doctor = commands.add_parser("doctor", help="find out which known faults this Paddle has")
    doctor.add_argument("--json", action="store_true", help="print JSON instead of a table")
    doctor.add_argument("--large", action="store_true", help="add the probes that need gigabytes")
    doctor.add_argument(
        "--device",
        action="append",
        choices=_doctor.available_devices(),
        help="probe only this device; may be repeated",
    )

    run = commands.add_parser(
        "run",
        help="run a Python script with Paddle patched",
        usage="%(prog)s [-h] [--only FAMILIES] [--report] (script | -m module) [arguments ...]",
    )
    run.add_argument(
        "--only",
        type=_families,
        default=list(FAMILIES),
        metavar="FAMILIES",
        help=f"patch some of {','.join(FAMILIES)}",
    )
    run.add_argument("--report", action="store_true", help="print the counts of calls at the end")
    run.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module instead")
    run.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    return parser


def _families(text: str) -> list[str]:
    try:
        return choose(text.split(","))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


if __name__ == "__main__":
    main()
