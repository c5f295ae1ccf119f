"""Trains with DataParallel on two CPU ranks: two_ranks.py FOLDER

Gloo listens on every interface, so this runs only where loopback is the only one that is up.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

ENDPOINTS = ["127.0.0.1:6170", "127.0.0.1:6171"]
SIOCGIFFLAGS, IFF_UP = 0x8913, 1


def interfaces_that_are_up():
    with socket.socket(socket.AF_UNIX) as handle:
        for _, name in socket.if_nameindex():
            reply = fcntl.ioctl(handle, SIOCGIFFLAGS, struct.pack("40s", name.encode()))
            if struct.unpack_from("16xH", reply)[0] & IFF_UP:
                yield name


def launch(folder):
    ranks = []
    for rank, endpoint in enumerate(ENDPOINTS):
        environment = os.environ | {
            "PADDLE_DISTRI_BACKEND": "gloo",
            "GLOO_SOCKET_IFNAME": "lo",
            "PADDLE_MASTER": ENDPOINTS[0],
            "PADDLE_TRAINER_ID": str(rank),
            "PADDLE_TRAINERS_NUM": str(len(ENDPOINTS)),
            "PADDLE_CURRENT_ENDPOINT": endpoint,
            "PADDLE_TRAINER_ENDPOINTS": ",".join(ENDPOINTS),
        }
        environment.pop("MASTER_ADDR", None)
        command = [sys.executable, __file__, folder, str(rank)]
        ranks.append(subprocess.Popen(command, env=environment))
    for _ in ranks:
        if os.wait()[1]:
            for process in ranks:  # the other would wait for it
                process.kill()
            sys.exit("a rank failed")


def work(folder, rank):
    import numpy as np
    import paddle

    import paddle_safeops as so
    from support.training import Recurrent, train

    class WithBranches(Recurrent):
        """Each rank uses one of two more weights, and slices the other to no purpose."""

        def __init__(self):
            super().__init__()
            one = paddle.nn.initializer.Constant(1.0)
            self.left = self.create_parameter([4], default_initializer=one)
            self.right = self.create_parameter([4], default_initializer=one)

        def forward(self, x):
            return super().forward(x) * [self.left[1:], self.right[:2]][rank].mean()

    paddle.distributed.init_parallel_env()
    weights, models = {}, []
    for name, model in ("all used", Recurrent), ("some unused", WithBranches):
        for mode, context in ("stock", contextlib.nullcontext), ("patched", so.patch):
            with context():
                finds = model is WithBranches
                models.append(paddle.DataParallel(model(), find_unused_parameters=finds))
                weights[f"{name}, {mode}"] = train(models[-1], seed=rank)
    assert so.patch_report().served["setitem"] > 0
    np.savez(os.path.join(folder, f"{rank}.npz"), **weights)
    paddle.distributed.barrier()


if __name__ == "__main__":
    if list(interfaces_that_are_up()) != ["lo"]:
        sys.exit("run this in a network namespace with only loopback")
    if len(sys.argv) > 2:
        work(sys.argv[1], int(sys.argv[2]))
    else:
        launch(sys.argv[1])
