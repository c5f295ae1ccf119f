import itertools

import numpy as np
import pytest

from support.arrays import VIEWS, arange, assert_same, placed

PLAIN, BROADCAST, REDUCE = range(3)
FILL = -0.5
THREADS = 64


def striped(nx, ny, stride_x, stride_y, columns, rows):
    """Each register's element, as [thread, y, x], and whether it lies inside."""
    t, y, x = np.indices([THREADS, ny, nx])
    return t + x * stride_x + y * stride_y, (t + x * stride_x < columns) & (y < rows)


def blocked(nx, count):
    t, _, x = np.indices([THREADS, 1, nx])
    return t * nx + x, t * nx + x < count


def check(ops, form, memory, first, nx, ny, arrangement):
    elements, inside = (
        striped(nx, ny, *arrangement) if arrangement[1:] else blocked(nx, *arrangement)
    )
    positions = first + elements[inside]
    arguments = form, THREADS, first, nx, ny, arrangement

    expected = np.full(elements.shape, FILL, "float32")
    expected[inside] = memory.reshape(-1)[positions] / (2 if form == REDUCE else 1)
    assert_same(ops.run("tile", [memory], False, *arguments), expected)

    if form != REDUCE and 0 not in memory.strides:
        written = memory.flatten()
        written[positions] = 1 + np.flatnonzero(inside)
        assert_same(ops.run("tile", [memory], True, *arguments), written.reshape(memory.shape))


@pytest.mark.parametrize(("nx", "ny"), list(itertools.product([1, 3, 8], [1, 2])))
def test_two_dimensional_tiles(ops, nx, ny):
    # 2 x 40 with NX = 1 is where Paddle's own forgets the column check.
    for columns, rows in itertools.product([1, 40, THREADS * nx - 1, THREADS * nx], [1, ny]):
        memory = arange(rows, columns + 5, dtype="int16").reshape(-1)[:-5]
        check(ops, PLAIN, memory, 0, nx, ny, [THREADS, columns + 5, columns, rows])


@pytest.mark.parametrize("nx", [1, 3, 8])
def test_one_dimensional_tiles_at_every_alignment(ops, nx):
    for shift, count in itertools.product(range(0, 16, 2), [1, THREADS * nx - 1, THREADS * nx]):
        check(ops, PLAIN, placed(arange(count, dtype="int16"), shift=shift), 0, nx, 1, [count])


@pytest.mark.parametrize("form", [BROADCAST, REDUCE])
@pytest.mark.parametrize("view", ["broadcast", "transposed", "alternating"])
@pytest.mark.parametrize("nx", [1, 3, 8])
def test_mapped_tiles(ops, form, view, nx):
    memory = VIEWS[view](arange(7, 9, 20, dtype="int16"))
    check(ops, form, memory, 60, nx, 2, [THREADS + 6, 700, 500, 2])
    check(ops, form, memory, 1200, nx, 1, [60])


def test_broadcast_positions_past_32_bits(ops):
    row = arange(1000, dtype="int16")
    first = 2**40 + 12345
    shown = ops.run(
        "tile",
        [np.broadcast_to(row, (2**31, 1000))],
        False,
        BROADCAST,
        THREADS,
        first,
        3,
        1,
        [2**20],
    )
    assert shown.reshape(-1).tolist() == [(first + i) % 1000 for i in range(3 * THREADS)]


@pytest.mark.parametrize("bits", [32, 64])
def test_division_is_exact_over_the_whole_range(ops, bits):
    rng, dtype, top = np.random.default_rng(0), f"uint{bits}", 2**bits - 1
    edges = [2**k + d for k in range(bits + 1) for d in (-1, 0, 1) if 0 < 2**k + d <= top]
    for divisor in [*edges, 7, 641, 1635, *rng.integers(1, top, 30, dtype).tolist()]:
        multiples = [top // divisor * divisor, divisor]
        near = [m + d for m in multiples for d in (-1, 0, 1) if m + d <= top]
        numerators = [0, *edges, *near, *rng.integers(0, top, 50, dtype).tolist()]
        as_int64 = divisor - 2**64 if divisor >= 2**63 else divisor
        results = ops.run("divide", [np.array(numerators, dtype)], as_int64)
        assert results.tolist() == [list(divmod(n, divisor)) for n in numerators]
