"""Tries views, zero-size inputs and bad positions on Paddle's whole API, and counts the faults.

Run it in tests/, as `python -m sweep`. It ends with status 1 if it has found any.
"""

import argparse
import functools
import gc
import os
import re
import sys
import warnings
from collections import defaultdict

#: With these, each of Paddle's buffers comes fresh from malloc, which memory.py tells to fill it.
ENVIRONMENT = {
    "FLAGS_use_system_allocator": "1",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    "OMP_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
}


def of_kind(pattern, cases_of, *subject):
    return (case for case in cases_of(*subject) if re.search(pattern, case[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the names that match")
    parser.add_argument("--stock", action="store_true", help="without the patch")
    parser.add_argument("--kind", default="", help="only the kinds that match, such as 'zero'")
    parser.add_argument(
        "--torch", metavar="PYTHON", help="compare with that Python's PyTorch instead"
    )
    parser.add_argument("--graphs", action="store_true", help="compare to_static with eager mode")
    options = parser.parse_args()
    if not ENVIRONMENT.items() <= os.environ.items():
        command = [sys.executable, "-m", "sweep", *sys.argv[1:]]
        os.execve(sys.executable, command, os.environ | ENVIRONMENT)
    warnings.simplefilter("ignore")

    import paddle

    from . import against_torch, cases, catalogue, children, exits, graphs

    paddle.disable_signal_handler()
    if not options.stock:
        import paddle_safeops

        paddle_safeops.patch()
    subjects = [(cases.cases_of, *each) for each in catalogue.public().items()]
    subjects += [(exits.cases_of, f"exit.{name}", leave) for name, leave in exits.EXITS.items()]
    if options.torch:
        torch = against_torch.Torch(options.torch)
        subjects = [(torch.cases_of, *each) for each in catalogue.public().items()]
    if options.graphs:
        subjects = [(graphs.cases_of, *each) for each in catalogue.public().items()]
    gc.freeze()  # or each child would copy the pages that a collection touches

    tried, failed = defaultdict(set), defaultdict(set)
    for cases_of, name, function in subjects:
        if not re.search(options.pattern, name):
            continue
        chosen = functools.partial(of_kind, options.kind, cases_of, name, function)
        for kind, label, fault in children.outcomes(chosen):
            kind = kind or cases.SAMPLE
            tried[kind].add(name)
            if fault:
                failed[kind].add(name)
                print(
                    f"{name}: {label.removeprefix(name)}: {' '.join(fault.split())[:200]}",
                    flush=True,
                )
    print(f"\nFunctions, methods and layers that fail on Paddle {paddle.__version__}:")
    for kind in cases.KINDS:
        if tried[kind]:
            print(f"  {kind}: {len(failed[kind])} of {len(tried[kind])}")
    if missing := catalogue.unaccounted():
        print("These have neither a sample nor a reason in samples.txt:", *missing)
    return bool(missing or any(failed.values()))


if __name__ == "__main__":
    sys.exit(main())
