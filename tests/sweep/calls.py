"""Makes one sample call, forward and backward, and notes all that can be seen of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import paddle

from .attributes import odd_settings, with_setting
from .memory import FILLS, Placed, fill_allocations
from .operands import Operand, Words


@dataclass
class Outcome:
    #: By "results", "inputs" and "gradients", as far as the call came.
    seen: dict = field(default_factory=dict)
    #: Those of a layer, before the call.
    parameters: list = field(default_factory=list)
    error: str | None = None
    has_strayed: bool = False
    has_written: bool = False
    has_left_storage: bool = False


def leaves(nest):
    if isinstance(nest, dict):
        nest = list(nest.values())
    return [x for part in nest for x in leaves(part)] if isinstance(nest, (list, tuple)) else [nest]


def mapped(function, nest):
    if isinstance(nest, dict):
        return {key: mapped(function, part) for key, part in nest.items()}
    if isinstance(nest, (list, tuple)):
        return type(nest)(mapped(function, part) for part in nest)
    return function(nest) if isinstance(nest, Operand) else nest


def to_array(x):
    if not isinstance(x, paddle.Tensor):
        return np.asarray(x) if isinstance(x, (int, float, complex, np.ndarray)) else None
    if x.is_selected_rows():
        return np.array(x.get_selected_rows().get_tensor())
    if 0 in x.shape:  # Paddle 2.6 cannot convert some of these
        return np.zeros(x.shape, str(x.dtype).split(".")[-1].replace("bfloat", "uint"))
    return x.numpy()


def apply(function, given, named):
    return function(*given, **named)


@dataclass
class Sample:
    function: object
    text: str
    is_in_place: bool
    seed: int = 1
    call: Callable = apply

    def operands(self):
        """With the letters of their shapes."""
        words = Words()
        found = leaves(words.read(self.text.split("|")[-1]))
        return [each for each in found if isinstance(each, Operand)], sorted(words.letters)

    def odd_settings(self):
        """For a layer, those of its constructor."""
        return odd_settings(self.function, *Words().read(self.text.split("|")[0]))

    def run(self, layout="dense", fill=FILLS[0], empty=None, bad=None, out=None, setting=None):
        """`bad` is an operand's number and a value for it. `setting` is the same for a parameter.

        `out` has arrays like the results.
        """
        fill_allocations(fill)
        paddle.seed(self.seed)
        np.random.seed(1)
        outcome, placed, before, words = Outcome(), [], [], Words(empty)
        numbers = iter(range(99))

        def make(operand):
            value, is_bad = operand.value, bad and bad[0] == next(numbers)
            if not isinstance(value, np.ndarray):
                return bad[1] if is_bad else value
            if is_bad:
                value.flat[-1] = bad[1]
                if not operand.must_refuse:
                    value.flat[0] = bad[1]
            has_gradient = operand.has_gradient and not (self.is_in_place or out)
            placed.append(Placed(value, layout, fill, has_gradient))
            before.append(value)
            return placed[-1].tensor

        try:
            function, given, named = self._prepare(words, make, setting)
            if isinstance(function, paddle.nn.Layer):
                outcome.parameters = list(map(to_array, function.parameters()))
            if out:
                targets = [make(Operand(np.ones_like(each))) for each in out]
                named["out"] = targets[0] if len(out) == 1 else tuple(targets)
            results = leaves(self.call(function, given, named))
            outcome.seen["results"] = list(map(to_array, results))
            outcome.seen["inputs"] = [to_array(each.tensor) for each in placed]
            sources = [each.tensor for each in placed]
            if isinstance(function, paddle.nn.Layer):
                sources += function.parameters()
            outcome.seen["gradients"] = _gradients(results, sources, layout, fill)
        except Exception as error:
            outcome.error = f"{type(error).__name__}: {error}"
        outcome.has_strayed = not all(each.is_intact_around() for each in placed)
        stored = [each.stored() for each in placed]
        outcome.has_written = any(a.tobytes() != b.tobytes() for a, b in zip(stored, before))
        # A tensor that gets another shape or dtype cannot stay in its storage.
        outcome.has_left_storage = any(
            (now.shape, now.dtype) == (shown.shape, shown.dtype)
            and now.tobytes() != shown.tobytes()
            for now, shown in zip(stored, outcome.seen.get("inputs", []))
        )
        return outcome

    def run_tracked(self, layout):
        """Writes to a view of a tensor with a history, and takes that tensor's gradient."""
        paddle.seed(1)
        outcome, roots = Outcome(), []

        def make(operand):
            if not isinstance(operand.value, np.ndarray):
                return operand.value
            placed = Placed(operand.value, layout, FILLS[0])
            if not operand.has_gradient:
                return placed.tensor
            leaf = placed.base.clone().detach()
            leaf.stop_gradient = False
            roots.append((leaf, leaf * 1, placed.select))
            return placed.select(roots[-1][1])

        try:
            function, given, named = self._prepare(Words(), make)
            x = next(each for each in given if isinstance(each, paddle.Tensor) and not each.is_leaf)
            form = x.shape, x.dtype
            function(*given, **named)
            _, base, select = roots[0]
            written = select(base) if (x.shape, x.dtype) == form else x
            outcome.seen["results"] = [to_array(written)]
            _gradients([written], [], "dense", FILLS[0])
            outcome.seen["gradients"] = [
                None if leaf.grad is None else select(leaf.grad.numpy())
                for leaf, _, select in roots
            ]
        except Exception as error:
            outcome.error = f"{type(error).__name__}: {error}"
        return outcome

    def _prepare(self, words, make, setting=None):
        function, parts = self.function, [words.read(part) for part in self.text.split("|")]
        if setting:
            parts[0] = with_setting(*parts[0], *setting)
        for given, named in parts[:-1]:
            function = function(*given, **named)
        return function, *mapped(make, parts[-1])


def _gradients(results, sources, layout, fill):
    ends = [x for x in results if isinstance(x, paddle.Tensor) and not x.stop_gradient]
    ends = list({id(x): x for x in ends if x.is_floating_point() or x.is_complex()}.values())
    weights = []
    for x in ends:
        ramp = np.linspace(1, 2, int(np.prod(x.shape))).reshape(x.shape)
        dtype = x.numpy().dtype if ramp.size else str(x.dtype).split(".")[-1]
        weights.append(Placed(ramp.astype(dtype), layout if x.ndim else "dense", fill))
    if ends:
        # Paddle 2.6 cannot start from a result on which another depends.
        roots = ends if len(ends) == 1 else [x.clone() for x in ends]
        paddle.autograd.backward(roots, [each.tensor for each in weights])
    return [None if x.grad is None else to_array(x.grad) for x in sources if not x.stop_gradient]
