"""The patch on a Paddle that it does not know: Paddle 3.3, with another version and changes."""

import os
import shutil
import sys
import textwrap

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._build import recipe, store
from paddle_safeops._native.library import native
from support.processes import run
from support.static import Model

#: Changes Paddle as it is imported, in every process, and notes each trial of the patch.
SITECUSTOMIZE = """
import importlib.machinery, os, sys

class Changer:
    def find_spec(self, name, *_):
        if name != "paddle":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name)
        execute = spec.loader.exec_module

        def execute_and_change(paddle):
            execute(paddle)
            exec(os.environ["CHANGES"], {"paddle": paddle, "tensor": sys.modules["paddle.tensor"]})

        spec.loader.exec_module = execute_and_change
        return spec

sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), Changer())
if "patch_trial" in open("/proc/self/cmdline").read():
    with open(os.path.join(os.path.dirname(__file__), "trials"), "a") as file:
        file.write("x")
"""

#: As Paddle has moved roll: its module imports the binding, and the public names forward to that.
MOVED_NONZERO = """
paddle.tensor.search.nonzero = paddle._C_ops.nonzero
scope = vars(paddle.base.dygraph.generated_tensor_methods_patch)
exec("def _nonzero(*args, **kwargs): return _C_ops.nonzero(*args, **kwargs)", scope)
paddle.nonzero = tensor.nonzero = paddle.Tensor.nonzero = scope["_nonzero"]
"""
BUILT_IN_ROLL = "paddle.roll = tensor.roll = paddle._C_ops.roll\n"
NEW_SIGNATURE = """
exec("def roi_pool(x, boxes, output_size, boxes_num=None): pass", vars(paddle.vision.ops))
"""
NO_AMP_LEVELS = "del paddle.base.core.AmpLevel\n"

REFUSAL = """
import paddle, paddle_safeops as so

def state():
    return paddle.nonzero.__wrapped__.__code__, paddle.Tensor.__getitem__, paddle._C_ops.reshape

before = state()
try:
    so.patch()
except so.UnsupportedPaddleError as error:
    print(error)
assert state() == before
paddle._C_ops.nonzero(paddle.ones([1]))
assert not any(served for _, _, served, *_ in so._native.library.native.kernel_statuses(False))
"""


class NewerPaddle:
    """It has a cache of its own, which starts with the library of the installed Paddle."""

    def __init__(self, folder, version="3.4.0"):
        so.load()
        entry = store.find_library().parent
        copy = folder / store._cache_entries(recipe.binary_key())[0].name.replace(
            paddle.__version__, version, 1
        )
        shutil.copytree(entry, copy, ignore=shutil.ignore_patterns("*.patch-*"))
        (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
        (folder / "trials").touch()
        self._folder, self._version = folder, version

    def run(self, changes, code, command=(), **options):
        script = self._folder / "script.py"  # to_static reads the source
        if code:
            script.write_text(textwrap.dedent(code))
            command = *command, script
        paths = filter(None, [str(self._folder), os.environ.get("PYTHONPATH")])
        return run(
            *(sys.executable, "-W", "ignore", *command),
            CHANGES=f"paddle.__version__ = {self._version!r}\n{changes}",
            PYTHONPATH=os.pathsep.join(paths),
            PADDLE_SAFEOPS_CACHE=self._folder,
            **options,
        )

    @property
    def trials(self):
        return len((self._folder / "trials").read_text())


pytestmark = pytest.mark.slow
on_3_3 = pytest.mark.skipif(not paddle.__version__.startswith("3.3"), reason="it changes 3.3")


@on_3_3
@pytest.mark.parametrize(("version", "trials"), [("3.3.9", 0), ("3.4.0", 1), ("0.0.0", 1)])
def test_only_a_newer_paddle_is_tried_and_only_once(version, trials, tmp_path):
    newer = NewerPaddle(tmp_path, version)
    code = """
        import paddle, paddle_safeops as so
        with so.patch():
            print(paddle.arange(4).reshape([2, 2])[::-1, [0]].tolist())
    """
    assert [newer.run("", code).stdout for _ in range(2)] == ["[[2], [0]]\n"] * 2
    assert newer.trials == trials


@on_3_3
def test_all_obstacles_come_in_one_exception(tmp_path):
    changes = NEW_SIGNATURE + textwrap.dedent("""
        del tensor.take, paddle.tensor.manipulation.as_strided
        paddle.base.variable_index._setitem_static = paddle._C_ops.set_value
    """)
    code = """
        from paddle_safeops._native.library import native
        planted = {"nms": "it has another signature", "nonzero": "this Paddle has no such kernel"}
        native.kernel_statuses = lambda reset, real=native.kernel_statuses: [
            (name, planted.get(name, obstacle), *rest) for name, obstacle, *rest in real(reset)
        ]
    """
    afterwards = "so.patch('nonzero'); paddle.ones([1]).nonzero(); print(so.patch_report().served)"
    finished = NewerPaddle(tmp_path).run(changes, textwrap.dedent(code) + REFUSAL + afterwards)
    assert finished.stdout.splitlines() == [
        "paddle-safeops cannot patch Paddle 3.4.0:",
        "  - paddle.tensor.manipulation.as_strided is missing",
        "  - paddle.base.variable_index._setitem_static is built in",
        "  - paddle.tensor.take is missing",
        "  - paddle.vision.ops.roi_pool takes (x, boxes, output_size, boxes_num=None) instead of "
        "(x, boxes, boxes_num, output_size, spatial_scale=1.0, name=None)",
        "  - the kernel nms has another signature",
        "Install a Paddle from 2.6 to 3.3, or look for a newer paddle-safeops. The other families "
        "can still be patched, with `--only nonzero,guards` or patch(['nonzero', 'guards']).",
        "{'nonzero': 1}",
    ]


@on_3_3
def test_a_moved_internal_is_refused(tmp_path):
    message = NewerPaddle(tmp_path, "0.0.0").run(NO_AMP_LEVELS, REFUSAL).stdout
    first, reason, remedy = message.splitlines()
    assert first == "paddle-safeops cannot patch Paddle 0.0.0 (a build from source):"
    assert "AmpLevel" in reason
    assert "families" not in remedy


@on_3_3
def test_a_failed_probe_is_refused_and_remembered(tmp_path):
    """Only a call shows that the patched nms is no longer the one that scripts reach."""
    changes = """
import functools, os
paddle.vision.ops.nms = functools.wraps(paddle.vision.ops.nms)(lambda *_, **__: os.abort())
"""
    newer = NewerPaddle(tmp_path)
    message = newer.run(changes, REFUSAL).stdout
    assert "the probe `nms(boxes, scores=A(3), top_k=2)` ends as crashed: SIGABRT" in message
    assert "`--only nonzero,slices,indexing,gather_scatter,heads,guards`" in message
    assert (newer.run(changes, REFUSAL).stdout, newer.trials) == (message, 1)


@on_3_3
def test_built_in_functions_are_served(tmp_path):
    code = """
        import paddle, paddle_safeops as so

        def names():
            return [paddle.roll, paddle.tensor.manipulation.roll, paddle.tensor.search.nonzero]

        def traced(x):
            return paddle.roll(x + 1, 1)

        before, x = names(), paddle.to_tensor([0, 1, 2])
        with so.patch():
            from paddle import roll

            module = paddle.tensor.manipulation
            for each in roll, paddle.tensor.roll, module.roll, paddle.Tensor.roll:
                assert each(x, 1).tolist() == [2, 0, 1]
            for each in paddle.nonzero, paddle.tensor.search.nonzero, paddle.Tensor.nonzero:
                assert each(x.astype("int8")).tolist() == [[1], [2]]  # which stock refuses
            assert [column.tolist() for column in paddle.where(x > 1)] == [[2]]
            assert roll(input=x, shifts=1, dims=0).tolist() == [2, 0, 1]
            report = so.patch_report()
            assert (report.served["roll"], report.served["nonzero"]) == (5, 4), report
            assert not report.passed
            for full_graph in True, False:
                assert paddle.jit.to_static(traced, full_graph=full_graph)(x).tolist() == [3, 1, 2]
        so.patch_report(reset=True)
        assert roll(x, 1).tolist() == [2, 0, 1]
        assert (names(), so.patch_report().served) == (before, {})
    """
    NewerPaddle(tmp_path).run(MOVED_NONZERO + BUILT_IN_ROLL, code)


@on_3_3
def test_a_replacement_by_the_script_only_warns(tmp_path):
    code = """
        import paddle, paddle_safeops as so, pytest

        paddle.vision.ops.nms = lambda boxes: "the script's own"
        with pytest.warns(UserWarning, match="nms is not Paddle's own") as caught:
            so.patch()
        assert [warning.filename for warning in caught] == [__file__]
        assert paddle.vision.ops.nms(None) == "the script's own"
    """
    NewerPaddle(tmp_path).run("", code)


@on_3_3
@pytest.mark.parametrize(
    ("changes", "first_import", "cause"),
    [
        (NEW_SIGNATURE, "paddle", "roi_pool takes"),
        (NO_AMP_LEVELS, "paddle", "AmpLevel"),
        ("del paddle.base.data_feeder.convert_dtype", "paddle", "convert_dtype"),
        (
            "del paddle.base.data_feeder.convert_dtype",
            "paddle_safeops._ops.gather",
            "convert_dtype",
        ),
    ],
    ids=range(4),
)
def test_run_ends_with_the_message(changes, first_import, cause, tmp_path):
    code = f"try:\n  import {first_import}\nexcept Exception:\n  pass\nprint('went on')"
    command = "-m", "paddle_safeops", "run"
    finished = NewerPaddle(tmp_path).run(changes, code, command, check=False)
    assert (finished.returncode, finished.stdout) == (1, "")
    first, reason, remedy = finished.stderr.splitlines()
    assert first.startswith("paddle-safeops cannot")
    assert cause in reason
    assert remedy.startswith("Install a Paddle from 2.6 to 3.3")


@on_3_3
def test_a_refusal_is_no_finding_about_an_export(tmp_path):
    model = Model(lambda x, other: x[1:] + other)
    traced = paddle.jit.to_static(model, [paddle.static.InputSpec([2])] * 2, full_graph=True)
    paddle.jit.save(traced, str(tmp_path / "model"))
    np.savez(tmp_path / "inputs.npz", *np.ones([2, 2], "float32"))
    command = "-m", "paddle_safeops", "audit-model", "model", "--inputs=inputs.npz"
    finished = NewerPaddle(tmp_path).run(NEW_SIGNATURE, None, command, check=False, cwd=tmp_path)
    assert finished.returncode == 1
    assert finished.stderr.startswith("paddle-safeops cannot patch Paddle 3.4.0")


def test_each_kernel_has_its_families():
    families = {name: families for name, *_, families in native.kernel_statuses(False)}
    assert all(families.values())
    assert families["gather_grad"] == ["indexing", "gather_scatter"]
