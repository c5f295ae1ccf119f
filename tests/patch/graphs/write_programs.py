"""Seeded random programs of slices and writes, as source that runs in NumPy and in Paddle alike.

Each takes ``x`` of shape [rows, 4, 5] with at least 3 rows, a position ``i`` in [-3, 3), a step
``k`` that is not 0, and two distinct ``rows``. All numbers stay whole, so answers are exact.
"""

import importlib.util
import itertools

import numpy as np
from paddle.static import InputSpec

from paddle_safeops._versions import paddle_is_before

_FILE_NUMBERS = itertools.count()
_STARTS = ["x * 2", "x + 1", "P.zeros([3, 4, 5])", "P.ones_like(x)", "copy(x)"]


def requests(seed, row_counts):
    """Stock's gather_nd takes negative positions only from Paddle 3.3."""
    rng = np.random.default_rng(seed)
    positions = itertools.cycle([-1, 2, -3, 0])
    return [
        [
            rng.integers(1, 9, (count, 4, 5)).astype("float32"),
            np.array(position),
            np.array(step),
            rng.permutation(3)[:2] - 3 * rng.integers(0, 2, 2) * (not paddle_is_before(3, 3)),
        ]
        for count, position, step in zip(row_counts, positions, itertools.cycle([-2, 1, -1, 3]))
    ]


def specs(rows):
    scalars = [InputSpec([], "int64", name) for name in "ik"]
    return [InputSpec([rows, 4, 5], name="x"), *scalars, InputSpec([2], "int64", "rows")]


def _cut(rng):
    def pick(*choices):
        return str(rng.choice(choices))

    kind = rng.random()
    if kind < 0.25:
        return pick("0", "1", "2", "-1", "-2", "i")
    if kind < 0.45:
        return ":"
    # None of these is empty, which oneDNN and the ops of Paddle 2.6 refuse.
    if kind < 0.7:
        return f"{pick('', '1', '-2', '-3')}:{pick('', '9')}:{pick('', '2', '3')}"
    if kind < 0.9:
        return f"{pick('', '2', '-1', '9')}:{pick('', '0', '-9')}:{pick('-1', '-2')}"
    return pick("i:", "i::-1", "::k", ":-1")


def _index(rng):
    cuts = [_cut(rng) for _ in range(rng.integers(1, 4))]
    if rng.random() < 0.25:  # among slices, since NumPy counts an integer as an array here
        cuts = [cut if ":" in cut else ":" for cut in cuts]
        cuts[rng.integers(len(cuts))] = str(rng.choice(["rows", "[2, 0]"]))
    return ", ".join(cuts)


def _statements(rng, name):
    """``a`` and ``b`` have one shape, and ``b`` may start as a copy of ``a``."""
    a, b, start = f"{name}a", f"{name}b", rng.choice(_STARTS)
    like_x = "x[:3]" if "zeros" in start else "x"
    yield f"{a} = {start}"
    yield f"{b} = {rng.choice([f'copy({a})', f'{a} + {like_x}', start])}"
    for _ in range(rng.integers(2, 5)):
        target, other = rng.permutation([a, b])
        index, kind = _index(rng), rng.random()
        read = f"{rng.choice([other, like_x])}[{index}]"
        rank = 3 - sum(
            ":" not in cut and cut != "rows" for cut in index.replace("[2, 0]", ":").split(", ")
        )
        if kind < 0.15:
            yield f"{target}[{index}] = {rng.integers(10, 20)}.0"
        elif kind < 0.25:
            yield f"{target}[{like_x} > {rng.integers(2, 8)}] = -1.0"
        elif kind < 0.5 and rank:
            narrowed = rng.choice(["[..., :1]", "[:1]", "[0]"])
            yield f"{target}[{index}] = {read}{narrowed}"
        elif kind < 0.7:
            yield f"{target}[{index}] = {target}[{index}] + {read}"
        else:
            yield f"{target}[{index}] = {read}"
    yield f"results += [{a} * 3 - {b} + {like_x}, P.stack([{b}[{_index(rng)}]])]"


def source(seed, count):
    """A module whose ``forward`` runs ``count`` programs. It lacks ``P`` and ``copy``."""
    rng = np.random.default_rng(seed)
    lines = [line for number in range(count) for line in _statements(rng, f"t{number}")]
    # Paddle refuses to export a model that leaves an input unused.
    lines = ["results = [rows * k + i]", *lines, "return results"]
    return "\n    ".join(["def forward(x, i, k, rows):", *lines]) + "\n"


def in_numpy(text, request):
    scope = {"P": np, "copy": np.copy}
    exec(text, scope)
    x, i, k, rows = request
    return scope["forward"](x.copy(), int(i), int(k), rows)


def in_paddle(text, folder):
    """In a file, since to_static reads the source."""
    path = folder / f"programs_{next(_FILE_NUMBERS)}.py"
    path.write_text(f"import paddle as P\nfrom paddle import clone as copy\n{text}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.forward
