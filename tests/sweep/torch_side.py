"""Makes sample calls in PyTorch, in a process that has no Paddle. against_torch.py sends them."""

import functools
import gc
import os
import pickle
import sys
import warnings

import torch
import torch.nn.functional as F
from torch import nn

OWNERS = {
    "paddle": [torch, torch.linalg, torch.special, F, torch.Tensor],
    "Tensor": [torch.Tensor, torch, torch.linalg],
    "linalg": [torch.linalg, torch],
    "fft": [torch.fft],
    "functional": [F, torch],
    "nn": [nn],
    "init": [nn.init],
}
KEYWORDS = {"axis": "dim", "return_mask": "return_indices"}


def values_of(function):
    """For a function that also gives positions, if it has an axis."""
    return lambda *given, **named: leaves(function(*given, **named))[0]


def flattening(function):
    return lambda x, dim=None: function(x.flatten(), 0) if dim is None else function(x, dim)


def middle(function):
    """Paddle takes the mean of the two in the middle, where PyTorch takes the lower."""

    def median(x, dim=None):
        one = values_of(function if dim is None else functools.partial(function, dim=dim))
        return (one(x) - one(-x)) / 2

    return median


#: Where Paddle has other arguments or conventions.
ADAPTED = {
    "max": values_of(torch.max),
    "min": values_of(torch.min),
    "sort": values_of(torch.sort),
    "median": middle(torch.median),
    "nanmedian": middle(torch.nanmedian),
    "cumsum": flattening(torch.cumsum),
    "cummax": flattening(torch.cummax),
    "cummin": flattening(torch.cummin),
    "logcumsumexp": flattening(torch.logcumsumexp),
    "logsumexp": flattening(torch.logsumexp),
    "dot": torch.linalg.vecdot,
    **dict.fromkeys(["clamp", "clip"], lambda x: x.clamp(-1e30)),
    "multinomial": lambda x: x.multinomial(1),
    "binomial": lambda count, chance: torch.binomial(count.float(), chance),
    "polygamma": lambda x, n: x.polygamma(n),
    "slice_scatter": lambda x, value, *lists: x.slice_scatter(value, *(each[0] for each in lists)),
    "unfold": lambda x, *rest: x.unfold(*rest) if rest[1:] else F.unfold(x, *rest),
    "view": lambda x, to: x.view(getattr(torch, to) if isinstance(to, str) else to),
    "triangular_solve": functools.partial(torch.linalg.solve_triangular, upper=True),
    "lu_solve": lambda b, lu, pivots: torch.linalg.lu_solve(lu, pivots, b),
    "fractional_max_pool2d": lambda x, size: F.fractional_max_pool2d(x, 1, size),
    "fractional_max_pool3d": lambda x, size: F.fractional_max_pool3d(x, 1, size),
    "FractionalMaxPool2D": functools.partial(nn.FractionalMaxPool2d, 1),
    "FractionalMaxPool3D": functools.partial(nn.FractionalMaxPool3d, 1),
    "CTCLoss": lambda: ADAPTED["ctc_loss"],
    "equal": torch.eq,
    "equal_all": torch.equal,
    "slogdet": lambda x: torch.stack(list(torch.slogdet(x))),
    "svd": lambda x: torch.linalg.svd(x, False),
    "lu": torch.linalg.lu_factor,
    "split": lambda x, parts: x.chunk(parts) if isinstance(parts, int) else x.split(parts),
    "transpose": torch.permute,
    "flip": lambda x, axis: x.flip(axis),
    "gather": lambda x, index: x.index_select(0, index),
    "index_select": lambda x, index: x.index_select(0, index),
    "index_add": lambda x, index, axis, value: x.index_add(axis, index, value),
    "index_fill": lambda x, index, axis, value: x.index_fill(axis, index, value),
    "scatter": lambda x, index, value: x.index_copy(0, index, value),
    "expand": lambda x, shape: x.expand(shape.tolist()),
    "broadcast_to": lambda x, shape: x.expand(shape.tolist()),
    "reshape": lambda x, shape: x.reshape(shape.tolist()),
    "tile": lambda x, times: x.tile(times.tolist()),
    "roll": lambda x, shifts, axes: x.roll(shifts.tolist(), axes),
    "broadcast_tensors": lambda tensors: torch.broadcast_tensors(*tensors),
    "block_diag": lambda tensors: torch.block_diag(*tensors),
    "cartesian_prod": lambda tensors: torch.cartesian_prod(*tensors),
    "histogram": lambda x: torch.histc(x.detach()),
    "histogramdd": lambda x: torch.histogramdd(x.detach(), 10),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "log_softmax": lambda x, axis=-1: x.log_softmax(axis),
    "linear": lambda x, weight, bias: F.linear(x, weight.T, bias),
    "pad": lambda x, pads, *mode: F.pad(x, [int(n) for n in pads], *mode),
    "interpolate": lambda x, size, mode="nearest", **_: F.interpolate(
        x, [int(n) for n in size], mode=mode
    ),
    "affine_grid": functools.partial(F.affine_grid, align_corners=True),
    "grid_sample": functools.partial(F.grid_sample, align_corners=True),
    "ctc_loss": lambda x, *rest: F.ctc_loss(x.log_softmax(-1), *rest),
    "cross_entropy": lambda *given, **_: F.cross_entropy(*given),
    "stft": lambda x, size: torch.stft(x, size, return_complex=True),
    "to": lambda x, dtype: x.to(getattr(torch, dtype)),
    "upsample": lambda x, size: F.interpolate(x, size.tolist()),
    "scaled_dot_product_attention": lambda *given: F.scaled_dot_product_attention(
        *(x.transpose(1, 2) for x in given)
    ).transpose(1, 2),
}


def namesake(name):
    prefix, bare = name.split(".")
    if prefix in OWNERS and (adapted := ADAPTED.get(bare.removesuffix("_"))):
        return adapted
    plain = bare.lower().replace("_", "").replace("transpose", "")
    for owner in OWNERS.get(prefix, []):
        if callable(found := getattr(owner, bare, None)):
            return found
    for owner in OWNERS.get(prefix, []):  # as `Conv2DTranspose` is `ConvTranspose2d`
        for other in dir(owner):
            is_alike = other.lower().replace("_", "").replace("transpose", "") == plain
            same_kind = all(
                test(other.lower()) == test(bare.lower())
                for test in (lambda s: "transpose" in s, lambda s: s[-1] == "_", lambda s: s[0])
            )
            if is_alike and same_kind and callable(getattr(owner, other)):
                return getattr(owner, other)
    return None


def leaves(nest):
    return [x for part in nest for x in leaves(part)] if isinstance(nest, (list, tuple)) else [nest]


def outcome(function, parts, parameters):
    """The results and the gradients, as far as PyTorch gets."""
    sources, seen = [], {}

    def make(nest):
        if isinstance(nest, dict) and "values" in nest:
            x = torch.tensor(nest["values"], requires_grad=nest["has_gradient"])
            x = x.long() if x.dtype == torch.int32 and x.ndim > 2 else x  # max_unpool's indices
            sources.extend([x] * x.requires_grad)
            return x
        if isinstance(nest, dict):
            return {
                KEYWORDS.get(key, key): make(part)
                for key, part in nest.items()
                if key != "random_u"
            }
        return type(nest)(map(make, nest)) if isinstance(nest, (list, tuple)) else nest

    try:
        for given, named in parts[:-1]:
            function = function(*given, **make(named))
            if isinstance(function, nn.RNNBase):
                function.batch_first = True
            for theirs, ours in zip(function.parameters() if parameters else [], parameters):
                ours = ours.T if isinstance(function, nn.Linear) else ours
                theirs.data = torch.tensor(ours).reshape(theirs.shape)
        given, named = make(parts[-1])
        results = [torch.as_tensor(x) for x in leaves(function(*given, **named))]
        seen["results"] = [x.detach().resolve_conj().resolve_neg().numpy() for x in results]
        ends = [x for x in results if x.requires_grad]
        weights = [torch.linspace(1, 2, x.numel()).reshape(x.shape).to(x.dtype) for x in ends]
        torch.autograd.backward(ends, weights)
        seen["gradients"] = [None if x.grad is None else x.grad.numpy() for x in sources]
    except Exception as error:
        seen["error"] = str(error)
    return seen


def answer(asker, seen):
    sys.stdout.buffer.write(pickle.dumps((asker, seen)))
    sys.stdout.buffer.flush()


def serve():
    while sys.stdin.buffer.peek():
        asker, name, *call = pickle.load(sys.stdin.buffer)
        function = namesake(name)
        answer(asker, function and outcome(function, *call))
    os._exit(0)


def main():
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.ones(1, requires_grad=True).backward(torch.ones(1))  # which imports much, once for all
    gc.freeze()
    while True:
        if not (child := os.fork()):
            serve()
        if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            return
        answer(None, {"error": "it crashes"})  # as pdist does


if __name__ == "__main__":
    main()
