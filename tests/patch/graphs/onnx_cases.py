"""Ops beyond indexing that Paddle2ONNX mistranslates, as models of one [rows, 4] input."""

import paddle


def scalars(x):
    total = x.sum() * 2
    return (
        *(total, x.max(), x[0, 1] + 1, (x > 3).any(), paddle.shape(x)[0].astype("int64") * 2),
        *(total.unsqueeze(0), paddle.expand(total, [2]), paddle.tile(total, [2])),
    )


def large_ids(x):
    return (x.astype("int64") * 4096 * 8192 + 1,)


def norms(x):
    return paddle.norm(x), paddle.norm(x, keepdim=True)


class Recurrent(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = paddle.nn.LSTM(4, 3, num_layers=2, direction="bidirect")
        self.gru = paddle.nn.GRU(4, 3, num_layers=3)

    def forward(self, x):
        steps, (hidden, cell) = self.lstm(x.unsqueeze(0))
        return steps, hidden, cell, self.gru(x.unsqueeze(0))[1]


class WithLengths(Recurrent):
    def forward(self, x):
        return self.gru(x.unsqueeze(0), sequence_length=paddle.full([1], 2, "int32"))


def models():
    layers = {"recurrent": Recurrent(), "with_lengths": WithLengths()}
    for layer in layers.values():
        layer.eval()
    return layers | {function.__name__: function for function in (scalars, large_ids, norms)}
