"""Runs cases in forked children, under a cap on memory and time. A crash costs one case."""

import contextlib
import itertools
import json
import os
import resource
import signal
import tempfile
import traceback

_CPU_SECONDS, _SECONDS, _BYTES = 5, 30, 3 << 30


def outcomes(cases):
    """Yields the kind, the label and the fault or None for each case that `cases()` yields."""
    done = 0
    while True:
        with tempfile.TemporaryFile("w+") as log:
            if not (child := os.fork()):
                _work(cases, done, log)
            status = os.waitpid(child, 0)[1]
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # a DataLoader's worker, say
            log.seek(0)
            lines = [json.loads(line) for line in log]
        for case, fault in itertools.zip_longest(lines[::2], lines[1::2], fillvalue=_end(status)):
            yield *case, fault
            done += 1
        if len(lines) % 2 == 0:
            if status:
                yield None, "between cases", _end(status)
            return


def _end(status):
    if not os.WIFSIGNALED(status):
        return f"exit with status {os.WEXITSTATUS(status)}"
    cause = signal.Signals(os.WTERMSIG(status))
    return "hang" if cause in (signal.SIGPROF, signal.SIGALRM) else f"crash ({cause.name})"


def _work(cases, first, log):
    errors = os.fdopen(os.dup(2), "w")
    try:
        os.setpgid(0, 0)
        for stream in 1, 2:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        with open("/proc/self/statm") as sizes:
            cap = int(sizes.read().split()[0]) * resource.getpagesize() + _BYTES
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.alarm(_SECONDS)
        for kind, label, check in itertools.islice(cases(), first, None):
            print(json.dumps([kind, label]), file=log, flush=True)
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
            signal.alarm(_SECONDS)
            print(json.dumps(check()), file=log, flush=True)
        os._exit(0)
    except BaseException:
        traceback.print_exc(file=errors)
        errors.flush()
    finally:
        os._exit(1)
