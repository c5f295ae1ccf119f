"""Prints a Markdown table of our CPU kernels beside their peers: run.py [FAMILY...]"""

from __future__ import annotations

import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # for support.rpn

import paddle

import paddle_safeops as so
from harness import COPY, OURS, check, measure
from workloads import FAMILIES

COLUMNS = [OURS, "Paddle", "NumPy", COPY]


def main(families: list[str]) -> None:
    paddle.set_device("cpu")
    print(
        f"Paddle {paddle.__version__}, {so.get_instruction_set()}, {so.get_num_threads()} threads"
    )
    for family in families or FAMILIES:
        print(f"\n| `{family}` | {' | '.join(f'{name}, ms' for name in COLUMNS)} | Paddle / ours |")
        print("|---" + "|--:" * (len(COLUMNS) + 1) + "|")
        for case in FAMILIES[family]():
            check(case)
            times = measure(case)
            cells = " | ".join(f"{1000 * times[n]:.2f}" if n in times else "" for n in COLUMNS)
            print(f"| {case.name} | {cells} | {times['Paddle'] / times[OURS]:.1f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
