"""Random programs of views, in-place ops, hooks and gradients, each spelt for Paddle and PyTorch.

A program is a list of lines, which report their results with `see`. Run as a script, this runs a
file of programs on one framework, and prints what each has seen.

The programs keep clear of the conventions in which Paddle differs from PyTorch:

- Slices that cover a tensor, and a reshape to its own shape, are that tensor. For PyTorch they are
  spelt as such.
- A hook on a view outlasts a write, and `retain_grads` watches the values that it was called on. No
  write follows those.
- `paddle.grad` skips the hooks of its inputs and retains nothing, and `retain_grads` skips later
  hooks. These do not meet.
- The result of an op is dense, where in PyTorch it has the strides of its operand.
- In a second order, a hook on a view does not see what an earlier op in place has saved of it.
- After a change of shape in place, PyTorch gives a second hook the values that the first watches.
- A buffer is a constant again once it has been overwritten. No program differentiates by one.
"""

import json
import signal
import sys
import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)
from dataclasses import dataclass

import numpy as np

_SHAPES = [(4,), (6,), (2, 2), (2, 3), (3, 3), (3, 2), (2, 1, 3), (2, 3, 2)]

#: In-place ops on {x}, as Paddle and then PyTorch spell them, if that differs. {y} and {z} are
#: tensors like x, {m} a mask, {i} the first position, {r} one row, and {j} its positions.
#: These have a second order.
_SMOOTH = [
    ("{x}.add_({y})",),
    ("{x}.subtract_({y})", "{x}.sub_({y})"),
    ("{x}.multiply_({y})", "{x}.mul_({y})"),
    ("{x}.scale_(1.5, 0.25)", "{x}.mul_(1.5).add_(0.25)"),
    ("{x}.tanh_()",),
    ("{x}.sin_()",),
    ("{x}.pow_(2.0)",),
    ("{x}[...] = {y}",),
    ("{x}[{m}] = 0.3",),
    ("{x}[0] = {r}[0]",),
    ("{x}[{i}] = {r}",),
    ("{x}[-1] += 0.7",),
    ("{x}.index_add_({i}, 0, {r})", "{x}.index_add_(0, {i}, {r})"),
    ("{x}.index_fill_({i}, 0, 0.6)", "{x}.index_fill_(0, {i}, 0.6)"),
    ("{x}.index_put_(({i},), {r})",),
    ("{x}.masked_fill_({m}, 0.4)",),
    ("{x}.scatter_({i}, {r})", "{x}.index_copy_(0, {i}, {r})"),
    ("{x}.put_along_axis_({j}, {r}, 0)", "{x}.scatter_(0, {j}, {r})"),
    ("{x}.put_along_axis_({j}, {r}, 0, 'add')", "{x}.scatter_add_(0, {j}, {r})"),
    ("{x}.masked_scatter_({m}, {y})",),
]
_UNARY = (
    "abs acos asin atan ceil cos cosh digamma erfinv exp floor frac i0 lgamma log log10 "
    "log1p log2 logit neg reciprocal round rsqrt sigmoid sinc sinh sqrt tan trunc zero"
)
_FIRST_ORDER = [
    *((f"{{x}}.{name}_()",) for name in _UNARY.split()),
    *((f"paddle.{name}_({{x}})", f"{{x}}.{name}_()") for name in ("erf", "expm1", "square")),
    *(
        (f"{{x}}.{name}_()", f"{{x}}.copy_({{x}}.clone().{name}())")
        for name in ("acosh", "asinh", "atanh")
    ),
    ("{x}.fill_(0.35)",),
    ("{x}.divide_({y})", "{x}.div_({y})"),
    ("{x}.clip_(0.21, 0.77)",),
    ("{x}.cumsum_(0)",),
    ("{x}.lerp_({y}, 0.3)",),
    ("{x}.cumprod_(0)",),
    ("{x}.copysign_({y})",),
    ("{x}.hypot_({y})",),
    ("{x}.ldexp_(tensor(2.0))", "{x}.mul_(4.0)"),
    ("{x}.remainder_(tensor(0.3137))",),
    ("{x}.floor_divide_(tensor(0.3137))", "{x}.copy_({x}.detach() // 0.3137)"),
    ("{x}.gammaln_()", "{x}.lgamma_()"),
    ("{x}.multigammaln_(1)", "{x}.mvlgamma_(1)"),
    ("{x}.clip_(0.71, 0.97).polygamma_(1)",),
    ("{x}.nan_to_num_()",),
    ("{x}.normal_(0.4, 0.0)",),
    ("{x}.uniform_(0.0, 1e-12).add_(tensor(0.4123))",),
    ("{x}.bernoulli_(1.0)",),
    ("{x}.exponential_(1e12).add_(tensor(0.4123))",),
    ("F.hardtanh_({x}, 0.21, 0.77)",),
    ("F.softmax_({x}, 0)", "{x}.copy_(F.softmax({x}, 0))"),
    ("F.thresholded_relu_({x}, 0.47)", "F.threshold_({x}, 0.47, 0.0)"),
    ("F.relu_({x})",),
    ("F.elu_({x})",),
    ("F.leaky_relu_({x}, 0.25)",),
    ("paddle.where_({m}, {x}, {y})", "{x}.copy_(torch.where({m}, {x}, {y}))"),
    ("paddle.assign({y}, {x})", "{x}.copy_({y})"),
]
#: Paddle records neither of these on a whole tensor, so they are never tracked.
_LOADS = [("{x}.copy_({y}, True)", "{x}.copy_({y})"), ("{x}.set_value({y})", "{x}.copy_({y})")]
#: Here {d} is a diagonal, and {s} a square with the columns of x.
_ON_MATRICES = [
    ("{x}.tril_()",),
    ("{x}.triu_()",),
    (
        "{x}.renorm_(2.0, 0, 0.6)",
        "{x}.copy_({x} * (0.6 / {x}.clone().norm(2, 1, True)).clamp(max=1))",
    ),
    ("{x}.addmm_({y}, {s})",),
    ("{x}.fill_diagonal_(0.45)",),
    ("{x}.fill_diagonal_tensor_({d})", "{x}.diagonal().copy_({d})"),
]


@dataclass
class _Storage:
    is_leaf: bool = False
    is_buffer: bool = False
    is_watched: bool = False  # by something that no write may follow
    has_untracked_write: bool = False


@dataclass
class _Tensor:
    shadow: np.ndarray  # with its shape, strides and dtype
    storage: _Storage
    is_base: bool = False
    has_hook: bool = False
    is_retained: bool = False
    takes_hooks: bool = True


def generate(seed):
    """The lines for Paddle, and those for PyTorch."""
    return _Program(seed).generate()


class _Program:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.is_second_order = self.rng.random() < 0.25
        self.has_retained = False
        self.lines, self.tensors, self.hooks = [], {}, []

    def generate(self):
        for name in "w", "u":
            shape = self.choose(_SHAPES) if name == "w" else ()
            self.say(f"{name} = tensor({self.numbers(shape)}, True)")
            self.tensors[name] = _Tensor(np.zeros(shape), _Storage(is_leaf=True), True)
        self.allocate("w * 1.0", self.tensors["w"].shadow.shape)
        if self.rng.random() < 0.4:
            shape = self.choose(_SHAPES)
            self.allocate(f"tensor({self.numbers(shape)})", shape, is_buffer=True)
        steps = [self.view] * 7 + [self.write] * 6 + [self.compute] * 2 + [self.watch] * 2
        steps += [self.reshape_in_place, self.unhook, self.delete, self.differentiate]
        for _ in range(self.rng.integers(4, 15)):
            self.choose(steps)()
        self.differentiate()
        for name in self.tensors:
            self.say(f"see({name})")
        return tuple(map(list, zip(*self.lines)))

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def numbers(self, shape):
        return np.round(self.rng.uniform(0.1, 0.9, shape), 4).tolist()

    def say(self, for_paddle, for_torch=None):
        self.lines.append((for_paddle, for_torch or for_paddle))

    def define(self, x, *sources):
        name = f"t{len(self.lines)}"
        self.say(*(f"{name} = {source}" for source in sources))
        self.tensors[name] = x

    def allocate(self, source, shape, **kind):
        self.define(
            _Tensor(np.zeros(shape), _Storage(**kind), True), source, f"({source}).contiguous()"
        )

    def pick(self, suits=lambda x: True):
        found = [(name, x) for name, x in self.tensors.items() if suits(x)]
        found += [(name, x) for name, x in found if not x.storage.is_leaf] * 4
        return self.choose(found) if found else (None, None)

    def real(self, name):
        """A copy, so that no later write spoils what an op saves of it."""
        if self.tensors[name].shadow.dtype == complex:
            return f"as_real({name}).clone()"
        return f"{name}.clone()"

    def operand(self, shape):
        constant = f"tensor({self.numbers(shape)})"
        name, _ = self.pick(lambda x: x.shadow.shape == shape and x.shadow.dtype == float)
        return self.choose([constant, f"({constant} * u)", f"({name or constant} * 0.9)"])

    # Views: the shadow, and the source with {} for the tensor

    def views_of(self, a):
        axis = int(self.rng.integers(a.ndim)) if a.ndim else None
        new = int(self.rng.integers(a.ndim + 1))
        if a.dtype == complex:
            yield a.real, "{}.real()", "{}.real"
            yield a.imag, "{}.imag()", "{}.imag"
            if a.flags.c_contiguous:
                yield a[..., None].view(float), "as_real({})"
        elif a.shape[-1:] == (2,) and a.ndim > 1 and a.flags.c_contiguous and self.is_even(a):
            yield a.view(complex)[..., 0], "as_complex({})"
        if a.ndim < 4:
            yield np.expand_dims(a, new), f"{{}}.unsqueeze({new})"
        if not a.ndim:
            return
        size, before = a.shape[axis], (slice(None),) * axis
        start = int(self.rng.integers(size))
        stop, step = int(self.rng.integers(start, size)) + 1, self.choose([1, 1, 2])
        run, row = a[(*before, slice(start, stop, step))], a[(*before, start, ...)]
        is_all = run.shape == a.shape and step == 1
        subscript = f"{{}}[{':, ' * axis}{start}:{stop}:{step}]"
        for _ in range(3):
            yield (a, subscript, "{}") if is_all else (run, subscript)
            yield row, f"{{}}[{':, ' * axis}{start}]"
        if a.dtype == complex:
            return
        bounds = f"[{axis}], [{start}], [{stop}]"
        yield run, f"paddle.strided_slice({{}}, {bounds}, [{step}])", subscript
        part, narrow = (
            a[(*before, slice(start, stop))],
            f"{{}}.narrow({axis}, {start}, {stop - start})",
        )
        yield part, f"paddle.slice({{}}, {bounds})", narrow
        yield part, f"narrow({{}}, {axis}, {start}, {stop - start})", narrow
        frames = np.lib.stride_tricks.sliding_window_view(a, stop - start, axis)
        if a.ndim < 4:
            apart = frames[(*before, slice(None, None, stop - start))]
            yield apart, f"{{}}.unfold({axis}, {stop - start}, {stop - start})"
        if size == 1:
            yield a.squeeze(axis), f"{{}}.squeeze({axis})"
        if a.ndim > 1:
            order = self.rng.permutation(a.ndim).tolist()
            yield a.transpose(order), f"{{}}.transpose({order})", f"{{}}.permute({order})"
            yield a.T, "{}.T", f"{{}}.permute({list(range(a.ndim))[::-1]})"
            yield np.moveaxis(a, 0, -1), "{}.moveaxis(0, -1)"
            yield a.diagonal(), "{}.diagonal()"
            yield a.swapaxes(-1, -2), "{}.mT"
            yield a[None, ..., -1], "{}[None, ..., -1]"
            if a.ndim == 2:
                yield a.T, "{}.t()"
            if not self.is_second_order:
                yield row, f"{{}}.unbind({axis})[{start}]", f"{{}}.select({axis}, {start})"
        if a.flags.c_contiguous and 1 not in a.shape:
            rows = self.choose([n for n in range(1, a.size + 1) if a.size % n == 0])
            for shape in [a.size], [rows, a.size // rows]:
                source = f"{{}}.reshape({shape})"
                yield (a, source, "{}") if list(a.shape) == shape else (a.reshape(shape), source)
            first = self.offset_of(a)
            pair = f"{{}}.as_strided([2], [{a.size - 1}], %d)"
            yield a.ravel()[:: a.size - 1], pair % (8 * first), pair % first
            if a.ndim < 4:
                yield a[None], f"{{}}.unflatten(0, [1, {len(a)}])"
            if a.ndim > 1 and not self.is_second_order:
                yield a.ravel(), f"{{}}.view_as(tensor({[0.0] * a.size}))"
                yield a.ravel(), "{}.flatten()"
                yield a.ravel(), f"{{}}.view([{a.size}])"

    @staticmethod
    def offset_of(a):
        root = a
        while getattr(root, "base", None) is not None:
            root = root.base
        return (a.ctypes.data - root.ctypes.data) // 8

    def is_even(self, a):
        has_pairs = all(stride % 16 == 0 for stride in a.strides[:-1])
        return not self.is_second_order and self.offset_of(a) % 2 == 0 and has_pairs

    def view(self):
        name, x = self.pick()
        shadow, *sources = self.choose(list(self.views_of(x.shadow)) or [(x.shadow, "{}")])
        is_itself = shadow is x.shadow
        self.define(
            x if is_itself else _Tensor(shadow, x.storage), *(s.format(name) for s in sources)
        )

    # Other statements

    def target(self, suits):
        return self.pick(
            lambda x: not (x.storage.is_leaf or x.storage.is_watched) and suits(x.shadow)
        )

    def write(self):
        name, x = self.target(lambda a: a.ndim)
        if x is None:
            return
        shape = x.shadow.shape
        if x.shadow.dtype == complex:
            self.say(self.choose([f"{name}[0] = 0.5", f"{name}[-1] = {name}[0] * 2.0"]))
            return
        ops = _SMOOTH * 3
        if not self.is_second_order:
            ops += _FIRST_ORDER + _ON_MATRICES * 2 * (len(shape) == 2)
        mask = self.rng.random(shape) < 0.5
        parts = {
            "x": name,
            "y": self.operand(shape),
            "r": self.operand((1, *shape[1:])),
            "m": f"positions({mask.tolist()})",
            "i": "positions([0])",
            "j": f"positions({np.zeros((1, *shape[1:]), int).tolist()})",
            "d": self.operand((min(shape),)),
            "s": self.operand((shape[-1],) * 2),
        }
        way = (
            "tracked"
            if x.storage.is_buffer
            else self.choose(["tracked"] * 8 + ["no_grad", "detach"])
        )
        x.storage.has_untracked_write |= way != "tracked"
        if way == "detach":
            parts["x"] += ".detach()"
        if way != "tracked":
            ops = [*ops, *_LOADS * 8]
        prefix = "" if way == "tracked" else "with no_grad(): "
        self.say(*(prefix + source.format(**parts) for source in self.choose(ops)))

    def reshape_in_place(self):
        name, x = self.target(lambda a: a.ndim < 4 and a.dtype == float)
        if x is None:
            return
        if x.shadow.ndim == 2 and self.rng.random() < 0.3:
            self.say(self.choose([f"{name}.transpose_([1, 0])", f"{name}.t_()"]), f"{name}.t_()")
            x.shadow = x.shadow.T
        elif x.shadow.ndim > 1 and x.shadow.flags.c_contiguous and self.rng.random() < 0.4:
            size = x.shadow.size
            spelling = self.choose(
                [f"reshape_([{size}])"] + ["flatten_()"] * (not self.is_second_order)
            )
            self.say(f"{name}.{spelling}", f"{name}.as_strided_([{size}], [1])")
            x.shadow = x.shadow.ravel()
        elif 1 in x.shadow.shape:
            axis = x.shadow.shape.index(1)
            self.say(f"{name}.squeeze_({axis})")
            x.shadow = x.shadow.squeeze(axis)
        else:
            self.say(f"{name}.unsqueeze_(0)")
            x.shadow = x.shadow[None]
        x.storage.has_untracked_write = True  # as PyTorch sees it
        x.takes_hooks &= not x.has_hook

    def compute(self):
        name, x = self.pick(lambda x: x.shadow.dtype == float)
        shape = x.shadow.shape
        source = self.choose([f"{name} * 0.8", f"{name}.clone() * {self.operand(shape)}"])
        self.allocate(source, shape, is_buffer=x.storage.is_buffer)

    def observable(self, suits):
        """After any write, PyTorch derives a view's views from the base, and no longer from it."""
        return self.pick(
            lambda x: (
                not x.storage.is_buffer
                and x.shadow.dtype == float
                and (x.is_base or not x.storage.has_untracked_write)
                and suits(x)
            )
        )

    def watch(self):
        name, x = self.observable(lambda x: x.takes_hooks and not x.is_retained)
        if x is None or (self.is_second_order and (x.storage.is_leaf or not x.is_base)):
            return
        if self.rng.random() < 0.4 and not x.storage.is_leaf and not self.is_second_order:
            self.say(f"{name}.retain_grads()", f"{name}.retain_grad()")
            self.say(f"retained.append({name})")
            x.is_retained = x.storage.is_watched = self.has_retained = True
        else:
            self.hooks.append(f"h{len(self.lines)}")
            # PyTorch crashes on a hook for a stale view unless its node has been asked for.
            source = f"{self.hooks[-1]} = {name}.register_hook(triple)"
            self.say(source, f"{name}.grad_fn; {source}")
            x.has_hook = True
            x.storage.is_watched |= not x.is_base

    def unhook(self):
        if self.hooks:
            self.say(f"{self.hooks.pop(self.rng.integers(len(self.hooks)))}.remove()")

    def delete(self):
        names = [name for name in self.tensors if name not in ("w", "u")]
        if len(names) > 1:
            name = names[0] if self.rng.random() < 0.4 else self.choose(names)
            self.say(f"del {name}")
            del self.tensors[name]

    def differentiate(self):
        terms = ["(w * w).sum()", "u * u"]
        for name, x in dict(self.pick() for _ in range(self.rng.integers(1, 5))).items():
            shape = x.shadow.shape + (2,) * (x.shadow.dtype == complex)
            square = f" * {self.real(name)}" if self.is_second_order else ""
            terms.append(f"({self.real(name)}{square} * tensor({self.numbers(shape)})).sum()")
        self.say(f"loss = {' + '.join(terms)}; see(loss)")
        if self.is_second_order:
            self.say("slope = grad(loss, w, True); see(slope); loss = (slope * slope).sum()")
        by, _ = self.observable(lambda x: not x.has_hook)
        if by and self.rng.random() < 0.5 and not (self.is_second_order or self.has_retained):
            self.say(f"see(grad(loss, {by}))")
        else:
            self.say("backward(loss, w, u)")


# Running


def _names_for_paddle():
    import paddle

    paddle.disable_signal_handler()  # which can hang after a crash

    def grad(loss, x, create_graph=False):
        return paddle.grad(loss, x, None, True, create_graph, allow_unused=True)[0]

    def narrow(x, axis, start, length):
        if hasattr(x, "narrow"):
            return x.narrow(axis, start, length)
        return paddle.slice(x, [axis], [start], [start + length])

    return {
        "paddle": paddle,
        "F": paddle.nn.functional,
        "tensor": lambda values, needs=False: paddle.to_tensor(
            np.array(values), None, None, not needs
        ),
        "positions": paddle.to_tensor,
        "no_grad": paddle.no_grad,
        "as_real": paddle.as_real,
        "as_complex": paddle.as_complex,
        "narrow": narrow,
        "grad": grad,
    }


def _names_for_torch():
    import torch

    def grad(loss, x, create_graph=False):
        return torch.autograd.grad(loss, x, None, True, create_graph, allow_unused=True)[0]

    torch.set_num_threads(1)
    return {
        "torch": torch,
        "F": torch.nn.functional,
        "tensor": lambda values, needs=False: torch.tensor(np.array(values), requires_grad=needs),
        "positions": torch.tensor,
        "no_grad": torch.no_grad,
        "as_real": torch.view_as_real,
        "as_complex": torch.view_as_complex,
        "grad": grad,
    }


def _run(lines, names):
    """For each line that ran, what it has seen, and then the error if there was one."""
    seen, retained = [], []

    def see(x):
        values = np.zeros(0) if x is None else x.detach().clone().cpu().numpy()
        seen[-1].append([*values.real.ravel(), *values.imag.ravel()])

    def backward(loss, *leaves):
        loss.backward(retain_graph=True)
        for x in *leaves, *retained:
            see(x.grad)
        # Paddle replaces a retained gradient in each pass, where PyTorch adds to it.
        retained.clear()

    def triple(gradient):
        return None if gradient is None else gradient * 3.0

    names = {**names, "see": see, "backward": backward, "triple": triple, "retained": retained}
    for line in lines:
        seen.append([])
        try:
            exec(line, names)
        except Exception as error:
            return seen[:-1], f"{type(error).__name__}: {error}"
    return seen, None


def _main(framework, path, start):
    names = _names_for_torch() if framework == "torch" else _names_for_paddle()
    if framework == "patched":
        import paddle_safeops

        paddle_safeops.patch()
    with open(path) as file:
        programs = json.load(file)
    for spellings in programs[int(start) :]:
        signal.alarm(20)
        print("outcome", json.dumps(_run(spellings[framework == "torch"], names)), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
