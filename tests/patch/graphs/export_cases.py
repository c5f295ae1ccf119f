"""Models whose exports go wrong in stock's Predictor or in ONNX, each with its answer in NumPy.

Each takes ``x`` of shape [rows, 4], and either a position ``i`` from 0 to 2 or ``j`` of shape
[rows, 2] that holds distinct columns.
"""

import numpy as np
import paddle

HAS_SLICE_SCATTER = hasattr(paddle, "slice_scatter")


def put(y, i, value):
    y[i] = value


# Written once for both libraries: `new` makes zeros, and `copy` copies.


def scratch(x, i, new, copy):
    y = new([3, 4])
    y[i] = x[0]
    return y + x[:3]


def written_copy(x, i, new, copy):
    before = x * 2
    after = copy(before)
    after[i] = x[1]
    return after - before


def whole_and_reversed(x, i, new, copy):
    y, z = x * 2, x * 3
    y[:] = 14.0
    z[i, ::-1] = x[1]
    z[-9:, 1] = x[0, :1]
    return y + z


def masked_rows(x, i, new, copy):
    y = x * 2
    y[x[:, 0] > 4] = x[i]
    y[x > 99] = x[x > 99]
    return y


def reads_at_the_edges(x, i, new, copy):
    return (
        x[i - 1, -9:]
        + x[0, -9:]
        + x[i - 6 :: -1].sum(0)
        + x[:3][[True, False, True]][[0, 1], [[2], [3]]].sum()
    )


def cast_from_floats(x, i, new, copy):
    position, y, z = (x[0, 0] * 0 + 1).astype("int64"), x.astype("int64"), x.astype("int64")
    y[position::-1] = z[2]
    z[position] = i
    y[:, position] = 0
    return y * 100 + z


def branch(x, i, new, copy):
    y = new([3, 4])
    if i > 1:
        y[i] = x[0]
    return y + x[:3]


def loop(x, i, new, copy):
    y = new([3, 4])
    for n in range(i):
        y[n, ::-1] = x[n]
    return y + x[:3]


def under_other_names(x, i, new, copy):
    y, total = new([3, 4]), x[:3] * 1
    held = [y]
    for n in range(i + 1):
        if n != 1:
            put(y, n, x[0])
        total = total + y
    return total + held[0]


def through_views(x, i, new, copy):
    y = x * 2
    column = y[:, 1]
    y.T[1:][i][0] = 7.0
    y.reshape([-1])[-3] = 8.0
    return y + column[:, None]


EVERYWHERE = [scratch, written_copy, whole_and_reversed, masked_rows, through_views]
EVERYWHERE += [branch, loop, under_other_names]
#: Paddle 2.6 saves the legacy IR, in which the patch restates nothing but index_put.
FROM_PADDLE_3 = [reads_at_the_edges, cast_from_floats]


def _at(ufunc, x, index, values):
    x = x.copy()
    ufunc.at(x, index, values)
    return x


def _with(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def calls(x, j):
    rows, thirds = j[0] % 3, x.astype("float64") / (x + 1).astype("float64")
    return [
        paddle.take_along_axis(x, j[:1], 1),
        paddle.take_along_axis(x[:1], j, -1),
        paddle.put_along_axis(x, j, x[:, :2], 1, "mul"),
        paddle.scatter(x, rows, paddle.zeros([2, 4]), overwrite=False),
        paddle.index_put(x, (rows[:, None], j[0]), x[0, :1]),
        paddle.index_put(x, (rows * 0,), x[:2], accumulate=True),
        paddle.masked_select(x, x[0] > 0),
        paddle.gather(x, rows[:, None]),
        paddle.flip(thirds, [0, 1]),
        paddle.roll(x, [7, -9], [0, 1]),
        paddle.roll(x, -30),
        *([paddle.slice_scatter(x, x[:, :2], [1], [3], [0], [-2])] if HAS_SLICE_SCATTER else []),
    ]


def calls_in_numpy(x, j):
    rows, thirds = j[0] % 3, x.astype("float64") / (x + 1)
    return [
        x[:, j[0]],
        x[0][j],
        _at(np.multiply, x, (np.arange(len(x))[:, None], j), x[:, :2]),
        _with(x, rows, 0),
        _with(x, (rows[:, None], j[0]), x[0, 0]),
        _at(np.add, x, rows * 0, x[:2]),
        x.ravel(),
        x[rows],
        thirds[::-1, ::-1],
        np.roll(x, [7, -9], [0, 1]),
        np.roll(x, -30),
        *([_with(x, np.s_[:, 3:0:-2], x[:, :2])] if HAS_SLICE_SCATTER else []),
    ]


class Memory(paddle.nn.Layer):
    """Updates two buffers on purpose, one of them in a loop."""

    def __init__(self):
        super().__init__()
        self.register_buffer("last", paddle.zeros([3, 4]))
        self.register_buffer("sums", paddle.zeros([3, 4]))

    def forward(self, x, i):
        self.last[i, ::-1] = x[0]
        for n in range(i):
            self.sums[n] = self.sums[n] + x[1]
        return self.last + x[:3], self.sums + x[:3]


class Counter(paddle.nn.Layer):
    """Updates its buffers in each way that there is, and reads only some of them afterwards."""

    def __init__(self):
        super().__init__()
        for name in "calls", "sums", "last", "unread":
            self.register_buffer(name, paddle.zeros([4]))

    def forward(self, x, i):
        before = [self.last, self.unread.clone()]
        self.calls.add_(paddle.ones([4]))
        paddle.assign(self.sums + x[i], self.sums)
        self.last = x[0] * 2
        self.unread[i] = x[1, 1]
        return self.calls * x[0], self.sums + 1, *before


def counter_in_numpy(requests):
    sums, last, unread = np.zeros((3, 4), "float32")
    for calls, (x, i) in enumerate(requests, 1):
        sums = sums + x[i]
        yield [calls * x[0], sums + 1, last, unread.copy()]
        last, unread[i] = x[0] * 2, x[1, 1]


def outputs(x, i):
    y = x * 2
    y.add_(x)
    return y, y, x, x + 1, y, y[i]


def outputs_in_numpy(x, i):
    return [x * 3, x * 3, x, x + 1, x * 3, x[i] * 3]


def memory_in_numpy(requests):
    last, sums = np.zeros((2, 3, 4), "float32")
    for x, i in requests:
        last[i, ::-1] = x[0]
        sums[:i] += x[1]
        yield [last + x[:3], sums + x[:3]]
