"""patch, unpatch and the report."""

import functools
import inspect
import pickle
import threading
from unittest import mock

import paddle
import pytest
from paddle import nonzero as imported_early
from paddle.vision import ops as vision

import paddle_safeops as so
from support.processes import run_python

T = paddle.to_tensor

SNAPSHOT = """
def snapshot():
    owners = [paddle, paddle.tensor, paddle.tensor.search, paddle.tensor.manipulation]
    state = {}
    for owner in [*owners, paddle.vision.ops, paddle.Tensor]:
        for name, value in vars(owner).items():
            chain = [value]
            while inspect.isfunction(chain[-1]):
                function = chain[-1]
                chain += [function.__code__, function.__kwdefaults__, sorted(vars(function))]
                chain.append(vars(function).get("__wrapped__"))
            state[owner, name] = [e if isinstance(e, list) else id(e) for e in chain]
    return state
"""


def served_by(action):
    so.patch_report(reset=True)
    action()
    return so.patch_report().served


def use_each_family():
    x = T([[0.0, 0.0, 1.0, 1.0]])
    return x.nonzero(), paddle.slice(x, [1], [0], [1]), x[0], vision.nms(x)


def test_import_changes_nothing_and_unpatch_restores_everything():
    run_python(
        f"import inspect, paddle\n{SNAPSHOT}\n"
        "before = snapshot()\n"
        "import paddle_safeops as so\n"
        "assert snapshot() == before\n"
        "so.patch()\n"
        "once = snapshot()\n"
        "so.patch()\n"
        "assert snapshot() == once != before\n"
        "so.unpatch()\n"
        "so.unpatch()\n"
        "assert snapshot() == before\n"
    )


@pytest.mark.parametrize(
    ("families", "reached"),
    [
        (None, ["nonzero", "slice", "getitem", "nms"]),
        ("indexing", ["getitem"]),
        (["nonzero", "proposals", "nonzero"], ["nonzero", "nms"]),
        ({"slices"}, ["slice"]),
        ([], []),
    ],
)
def test_choice_of_families(families, reached):
    so.patch(families)
    so.patch(families)
    assert served_by(use_each_family) == dict.fromkeys(reached, 1)
    so.unpatch()
    assert served_by(use_each_family) == {}


@pytest.mark.parametrize(
    ("families", "error"),
    [(["slices", "index"], ValueError), ([["slices"]], ValueError), (True, TypeError)],
)
def test_bad_families_change_nothing(families, error):
    with pytest.raises(error, match="patch: families must"):
        so.patch(families)
    assert served_by(use_each_family) == {}


def test_a_failure_half_way_changes_nothing():
    so.patch("nonzero")
    with (
        mock.patch("paddle_safeops._patch.views.install", side_effect=KeyError),
        pytest.raises(KeyError),
    ):
        so.patch()
    assert served_by(use_each_family) == {"nonzero": 1}


def test_block_undoes_only_what_it_added():
    so.patch("nonzero")
    with pytest.raises(KeyError), so.patch():  # noqa: PT012
        with so.patch("indexing"):
            pass
        assert len(served_by(use_each_family)) == 4
        raise KeyError
    assert served_by(use_each_family) == {"nonzero": 1}


def test_names_follow_the_patch_whenever_they_were_imported():
    with so.patch():
        from paddle import nonzero as imported_late

        assert served_by(lambda: imported_early(T([1]))) == {"nonzero": 1}
    assert served_by(lambda: imported_late(T([1]))) == {}


def test_patched_functions_look_as_before():
    def looks():
        functions = paddle.nonzero, paddle.slice, paddle.as_strided, vision.nms
        views = pickle.dumps, inspect.signature, inspect.getdoc, inspect.getsource
        return [view(function) for function in functions for view in views]

    before = looks()
    with so.patch():
        assert looks() == before


def test_wrapper_of_another_library_keeps_running():
    stock, seen = paddle.Tensor.__getitem__, []

    @functools.wraps(stock)
    def wrapper(x, index):
        seen.append(index)
        return stock(x, index)

    x = T([4, 5])
    with mock.patch.object(paddle.Tensor, "__getitem__", wrapper), so.patch():
        assert x[[1]].tolist() == [5]
    assert (seen, so.patch_report().served) == ([[1]], {"getitem": 1})


def test_replacement_by_the_script_is_left_alone(monkeypatch):
    monkeypatch.setattr(vision, "nms", lambda boxes: "the script's own")
    with pytest.warns(UserWarning, match="nms is not Paddle's own"):
        so.patch()
    assert vision.nms(None) == "the script's own"


def test_switching_while_another_thread_calls():
    x, results, done = T([0, 1]), [], threading.Event()

    def call():
        while not done.is_set():
            results.append(x[1:].nonzero().tolist())
        results.append("finished")

    thread = threading.Thread(target=call)
    thread.start()
    for _ in range(300):
        with so.patch():
            pass
    done.set()
    thread.join()
    assert results.pop() == "finished"
    assert results == [[[0]]] * len(results)


@pytest.mark.usefixtures("patched")
def test_report():
    x = T([0.0, 1.0])
    x[0], x[1], x.nonzero()
    with (
        paddle.base.framework._dygraph_guard(None),
        paddle.static.program_guard(paddle.static.Program()),
    ):
        paddle.nonzero(paddle.static.data("x", [2]))
    so.unpatch()
    report = so.patch_report(reset=True)
    assert report.served == {"nonzero": 1, "getitem": 2}
    assert report.passed == {"nonzero": {"static graph": 1}}
    assert [line.split() for line in str(report).splitlines()[1:]] == [
        ["getitem", "2", "0"],
        ["nonzero", "1", "1", "(static", "graph)"],
    ]
    assert so.patch_report().served == so.patch_report().passed == {}


def test_many_blocks_in_a_row():
    x = T([1, 2])
    for _ in range(600):
        with so.patch("indexing"):
            assert served_by(lambda: x[0]) == {"getitem": 1}
        assert served_by(lambda: x[0]) == {}
