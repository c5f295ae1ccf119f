"""An ordinary script that stock Paddle trains on the wrong numbers, without any error.

Try `python examples/demo.py`, and then `python -m paddle_safeops audit examples/demo.py`.
"""

import paddle

# Each row holds an id and three measurements. The target is the sum of the first two.
table = paddle.arange(12, dtype="float32").reshape([3, 4])
features = table[:, 1:][:, [0, 1]]
target = table[:, 1:2] + table[:, 2:3]

paddle.seed(0)
model = paddle.nn.Linear(2, 1)
optimizer = paddle.optimizer.SGD(0.005, model.parameters())
for _ in range(20):
    loss = paddle.nn.functional.mse_loss(model(features), target)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
print(f"loss {float(loss):.3f}")
