"""The command line: ``paddle-safeops {audit,audit-model,build,doctor,run}``.

Each command imports what it needs, because `run` and `audit` must do without Paddle.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from . import __version__, _environment, _launch
from ._audit.text import printable
from ._versions import UnsupportedPaddleError, importing_internals, require_paddle

#: Python's options that take no value, and those of them that keep it from loading the patch.
_PYTHON_FLAGS, _ISOLATING_FLAGS = "bBdiOPqRsuvx", "EIS"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, printable(f"{self.prog}: {message}") + "\n")


def main() -> None:
    if _environment.is_in_ipython():
        return _run_apart()
    parser = _parser()
    options = parser.parse_args(sys.argv[1:] or ["--help"])
    runs_script = options.command in ("run", "audit")
    try:
        if not (runs_script and importlib.util.find_spec("paddle")):
            _require_paddle()
        status = (_run_script if runs_script else _run_here)(options, parser)
    except UnsupportedPaddleError as error:
        raise SystemExit(str(error)) from None
    except KeyboardInterrupt:
        status = 130
    if status:
        raise SystemExit(status)


def _run_apart() -> None:
    """For ``%run -m``. A command takes over its process, which would be the notebook's kernel."""
    command = [sys.executable, "-u", "-m", __package__, *sys.argv[1:]]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        try:
            for line in process.stdout or ():
                print(line, end="")
            status = process.wait()
        finally:
            process.terminate()
    if status:  # IPython would show a SystemExit as a fault of ours
        print(f"The command has ended with status {status}.")


def _require_paddle() -> None:
    try:
        require_paddle()
    except ImportError as error:
        raise SystemExit(str(error)) from None


def _run_script(options: argparse.Namespace, parser: _Parser) -> int:
    arguments = _python_arguments(options, parser)
    command = [sys.executable, *_launch.interpreter_options(), *arguments]
    request = _launch.Request(options.only, options.report)
    if options.command == "run":
        os.execve(sys.executable, command, _launch.environment(request))
    from ._audit import command as audit

    return audit.main(command, request, _json_file(options, arguments, parser), options.real_values)


def _run_here(options: argparse.Namespace, parser: _Parser) -> int:
    with importing_internals():
        from . import _doctor, _patch
        from ._audit.exports import command as audit_model
        from ._audit.exports import errors, files
        from ._build import server, store
        from ._build.compiler import BuildError
        from ._native.library import load

    try:
        if options.command == "doctor":
            devices = _doctor.available_devices()
            for device in set(options.device or []) - set(devices):
                parser.error(f"--device must be among {', '.join(devices)}, got {device!r}")
            raise SystemExit(_doctor.main(options.device, options.large, options.json))
        if options.command == "audit-model":
            model = files.find(options.model)
            read = [*map(str, filter(None, model)), *options.inputs]
            json_file = _json_file(options, read, parser)
            # Or the refusal would pass for a crash of the patched run.
            _patch.require_patchable(_launch.FAMILY_NAMES)
            return audit_model.main(model, options.inputs, json_file, options.real_values)
        if options.server:
            print(server.ensure_library())
        else:
            load()
            print(store.find_library())
        return 0
    except errors.BadInput as error:
        parser.error(str(error))
    except (BuildError, _environment.SettingError) as error:
        raise SystemExit(str(error)) from None


def _python_arguments(options: argparse.Namespace, parser: _Parser) -> list[str]:
    flags = [
        *options.flags,
        *(word for value in options.warnings for word in ("-W", value)),
        *(word for value in options.features for word in ("-X", value)),
    ]
    is_isolated = sys.flags.ignore_environment or sys.flags.no_site
    if is_isolated or any(f"-{letter}" in flags for letter in _ISOLATING_FLAGS):
        parser.error("Python's -E, -I and -S would keep the patch from loading")
    words = options.script
    if options.module is not None:
        words = ["-m", *options.module, *words]
    elif options.code is not None:
        words = ["-c", *options.code, *words]
    elif words[:1] == ["--"]:
        words = words[1:]
    if words in ([], ["-m"], ["-c"]):
        parser.error(f"{options.command} needs a script, or -m and a module")
    if words[0] == "-m" and not _launch.has_module(words[1]):
        parser.error(f"there is no module named {words[1]!r}")
    script = os.path.join(words[0], "__main__.py") if os.path.isdir(words[0]) else words[0]
    if words[0] not in ("-m", "-c", "-") and not os.access(script, os.R_OK):
        parser.error(f"there is no script {script!r} that can be read")
    if script.lower().endswith(".ipynb"):
        parser.error("in a notebook, use %load_ext paddle_safeops and %%safeops_audit")
    return [*flags, *words]


def _json_file(options: argparse.Namespace, inputs: list[str], parser: _Parser) -> Path | None:
    """Checked now, rather than after hours of training."""
    file = options.json
    if file is None:
        return None
    if os.path.isfile(file) and any(
        os.path.isfile(i) and os.path.samefile(i, file) for i in inputs
    ):
        parser.error(f"--json would overwrite the input {file!r}")
    try:
        # From its creation, since whoever has opened it can go on reading.
        mode = 0o600 if options.real_values else 0o666
        os.close(os.open(file, os.O_WRONLY | os.O_CREAT, mode))
        if options.real_values and os.path.isfile(file):
            os.chmod(file, mode)
    except OSError as error:
        parser.error(f"cannot write {file!r}: {error.strerror}")
    return Path(file)


def _parser() -> _Parser:
    parser = _Parser(
        prog="paddle-safeops",
        description="Mends Paddle's faults on views, empty inputs and bad positions. "
        "Paddle without this package is called stock.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    audit = _script_parser(commands, "audit", "find the lines on which stock Paddle goes wrong")
    _script_parser(commands, "run", "run a Python script with Paddle patched")

    model = commands.add_parser("audit-model", help="find out whether stock serves an export right")
    model.add_argument("model", help="its folder, its prefix, or its graph's or parameters' file")
    model.add_argument(
        "--inputs",
        metavar="FILE",
        action="append",
        default=[],
        help="an .npz file with an array for each input; may be repeated; by default made up",
    )
    for command in audit, model:
        command.add_argument("--json", metavar="FILE", help="also write the report there, as JSON")
        command.add_argument(
            "--real-values",
            action="store_true",
            help="show the values of your tensors, and not made-up ones",
        )

    doctor = commands.add_parser("doctor", help="find out which known faults this Paddle has")
    doctor.add_argument("--json", action="store_true", help="print JSON instead of a table")
    doctor.add_argument("--large", action="store_true", help="add the probes that need gigabytes")
    doctor.add_argument(
        "--device", action="append", type=str.lower, help="such as gpu:1; may be repeated"
    )

    build = commands.add_parser("build", help="compile the kernels, and print the library's path")
    build.add_argument("--server", action="store_true", help="the library for C++ servers instead")
    return parser


def _script_parser(
    commands: argparse._SubParsersAction[_Parser], name: str, purpose: str
) -> _Parser:
    parser = commands.add_parser(
        name,
        help=purpose,
        usage="%(prog)s [options] [Python's options] (script | -m module | -c code) [arguments]",
    )
    parser.add_argument(
        "--only",
        type=_families,
        metavar="FAMILIES",
        help=f"patch some of {', '.join(_launch.FAMILY_NAMES)}",
    )
    parser.add_argument(
        "--report", action="store_true", help="print the counts of calls at the end"
    )
    hidden = argparse.SUPPRESS
    for flag in (f"-{letter}" for letter in _PYTHON_FLAGS + _ISOLATING_FLAGS):
        parser.add_argument(flag, dest="flags", action="append_const", const=flag, help=hidden)
    parser.add_argument("-W", dest="warnings", action="append", help=hidden)
    parser.add_argument("-X", dest="features", action="append", help=hidden)
    parser.set_defaults(flags=[], warnings=[], features=[])
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module instead")
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run this code instead")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    return parser


def _families(text: str) -> list[str]:
    for name in (names := [each.strip().lower() for each in text.split(",")]):
        if name not in _launch.FAMILY_NAMES:
            known = ", ".join(_launch.FAMILY_NAMES)
            raise argparse.ArgumentTypeError(f"families must be among {known}, got {name!r}")
    return names


if __name__ == "__main__":
    main()
