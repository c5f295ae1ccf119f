"""Stock's real faults are found, on their lines, with code that shows them."""

import contextlib
import inspect
import json
import os
import random
import threading

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from audit.apart import outputs_of
from paddle_safeops._audit.watching import snapshot
from paddle_safeops._audit.watching.worker_client import worker
from support.paddle_backend import PLACES

T = paddle.to_tensor
on_3_3 = pytest.mark.skipif(not paddle.__version__.startswith("3.3"), reason="a fault of 3.3")


def A(*shape, trainable=False):
    return T(np.arange(np.prod(shape), dtype="float32").reshape(shape), stop_gradient=not trainable)


def wrong_shape():
    return A(3, 4)[None, :, T([0, 1])]


def wrong_value():
    return A(3, 4)[:, 1:][:, [0, 1]]


def crash():
    return A(3, 4)[::-1, [0, 1]]


def rounded_write():
    T([0, 0])[0] = 2**53 + 1


def wild_write():
    with contextlib.suppress(IndexError):
        A(5)[T([7])] = 1


def ignored_option():
    boxes = T([[20 * i, 0, 20 * i + 9, 9] for i in range(3)], "float32")
    paddle.vision.ops.nms(boxes, scores=A(3) * 0, top_k=2)


def overlapping_windows():
    return paddle.as_strided(A(5, trainable=True), [3, 3], [1, 1])


def chained_write():
    y = A(2, 3, trainable=True) * 1
    y[0][1] = 0.0
    return y


def refusal():
    return paddle.nonzero(T([0, 1], "int8"))


FAULTS = {
    wrong_shape: "wrong shape",
    rounded_write: "wrong value",
    wild_write: "out of bounds",
    ignored_option: "wrong shape",
    overlapping_windows: "wrong gradient",
    chained_write: "wrong gradient",
    refusal: "refusal",
}
if paddle.__version__.startswith("3.3") and "gpu" not in PLACES:  # seen in its CPU kernels
    FAULTS |= {wrong_value: "wrong value", crash: "crash"}


@pytest.fixture(scope="module")
def found():
    with so.audit() as report:
        for fault in FAULTS:
            if (y := fault()) is not None and not y.stop_gradient:
                y.sum().backward()
    return {(finding.at.file, finding.at.line): finding for finding in report.findings}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_on_its_line(fault, found):
    source, first = inspect.getsourcelines(fault)
    if fault is chained_write:
        source.pop()
    finding = found[__file__, first + len(source) - 1]
    assert (finding.kind, finding.count) == (FAULTS[fault], 1)
    assert (finding.at.source, finding.library) == (source[-1].strip(), None)
    assert len(found) == len(FAULTS)


def test_each_reproduction_shows_its_fault(found, tmp_path):
    scripts = [finding.reproduction for finding in found.values()]
    stock = outputs_of(scripts, tmp_path)
    patched = outputs_of(
        [f"import paddle_safeops as so; so.patch()\n{s}" for s in scripts], tmp_path
    )
    assert len(stock) == len(patched) == len(found)
    for finding, wrong, right in zip(found.values(), stock, patched):
        assert wrong != right, finding.reproduction
        expected = "OutOfRangeError" if finding.kind == "out of bounds" else "Tensor("
        assert right.startswith(expected), finding.reproduction


@pytest.mark.skipif("gpu" not in PLACES, reason="needs a GPU")
@pytest.mark.usefixtures("on_cpu")
def test_a_reproduction_keeps_to_the_cpu_if_the_script_did():
    with so.audit() as report:
        wrong_shape()
    assert "\npaddle.set_device('cpu')\n" in report.findings[0].reproduction


@on_3_3
@pytest.mark.usefixtures("on_cpu")
def test_what_a_finding_says():
    with so.audit() as report:
        results = [wrong_value().tolist() for _ in range(2)]
    assert results == [[[1, 2], [5, 6], [9, 10]]] * 2
    (finding,) = json.loads(report.to_json())["findings"]
    layout = {"dtype": "float32", "shape": [3, 3], "strides": [4, 1], "offset": 1}
    assert finding["inputs"] == [{"name": "x", **layout, "device": "cpu"}]
    first = {"of": "the result", "index": [0, 1], "stock": "5.0", "right": "2.0"}
    assert finding["first_difference"] == first
    assert [finding[key] for key in ("op", "count", "checked", "calls")] == ["getitem", 2, 4, 4]


def test_a_gradient_counts_only_if_a_backward_pass_needs_it():
    with so.audit() as report:
        overlapping_windows()
        features, bank = A(2, trainable=True) * 2, paddle.zeros([3, 2])
        bank[1][:] = features
        features.sum().backward()
    assert not report.findings
    assert "2 calls (stock's is faulty, but no backward pass went through it)" in str(report)
    with so.audit() as report, paddle.no_grad():
        overlapping_windows()
    assert (report.findings, report.unchecked_gradients, report.checked) == ([], {}, 1)


def test_a_write_through_a_named_view_is_not_vouched_for():
    with so.audit() as report:
        y = A(2, 3, trainable=True) * 1
        row = y[1]
        row[1] = 0.0
        y.sum().backward()
    assert "the gradient of 1 call (that of the base" in str(report)


def test_a_library_is_named_beside_the_users_line(tmp_path):
    file = tmp_path / "site-packages/zoo.py"
    file.parent.mkdir()
    file.write_text("def pick(x, rows):\n    return x[None, :, rows]\n")
    zoo = {}
    exec(compile(file.read_text(), str(file), "exec"), zoo)
    with so.audit() as report:
        zoo["pick"](A(3, 4), T([0, 1]))
    (finding,) = report.findings
    assert finding.at.source == 'zoo["pick"](A(3, 4), T([0, 1]))'
    assert f"through {file}:2: return x[None, :, rows]" in str(report)


def test_the_users_text_stays_text(tmp_path):
    file = tmp_path / "a\nb\x1b[2J\udcff.py"
    file.write_text("x[None, :, rows]  # \x1b]0;title\x07 {0} %s\n")
    with so.audit() as report:
        exec(compile(file.read_text(), str(file), "exec"), {"x": A(3, 4), "rows": T([0, 1])})
    shown = r"a\nb\x1b[2J\udcff.py:1: x[None, :, rows]  # \x1b]0;title\x07 {0} %s"
    assert str(report).splitlines()[0].endswith(shown)
    assert json.loads(report.to_json())["findings"][0]["at"]["file"] == str(file)


@on_3_3
@pytest.mark.usefixtures("on_cpu")  # where alone values are made up
def test_an_offset_past_four_gibibytes_is_found_without_the_memory():
    x = paddle.empty([5, 2**28])  # whose pages are never touched
    with so.audit() as report:
        x[:, T([3])]
        x[:, T([3])] = 9
        x[:, 3]
    assert [f.first_difference["index"] for f in report.findings] == [[4, 0]] * 2
    assert [f.reproduction for f in report.findings] == [None] * 2
    assert report.checked == 3


def tail(x):
    return x[1:]


@pytest.mark.usefixtures("on_cpu")  # by default the kernel table holds only its kernels
def test_what_is_not_checked_is_said(monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_BYTES", 2**20)
    gather_nd = paddle._C_ops.gather_nd  # which passes no Python of ours, as in a graph
    with so.audit() as report:
        paddle.nonzero(paddle.zeros([2**19]))
        gather_nd(A(3), T([[0]]))
        so.patch_report(reset=True)
        gather_nd(A(3), T([[0]]))
        gather_nd(A(3), T([[0]]))
        paddle.jit.to_static(tail, full_graph=True).get_concrete_program(A(3))
    assert report.unchecked == {"inputs of over 1 MiB": 1, "they build a graph": 1}
    assert report.unchecked_kernels["gather_nd"] >= 2
    assert "reach only the kernel table" in str(report)
    assert "No call was checked" in str(report)


@pytest.mark.usefixtures("on_cpu")
def test_the_way_of_a_gpu_tensor(monkeypatch):
    """Paddle takes "CPU" as a place, and the audit for another device than the CPU."""
    monkeypatch.setattr(snapshot, "_device", lambda _: "CPU")
    worker._disconnect()
    with so.audit() as report:
        A(300, 100)[200:][1:, ::2]
        wrong_shape()
    assert ([finding.kind for finding in report.findings], report.checked) == (["wrong shape"], 3)


def with_a_break(x):
    rows = x[x.numpy()[:, 0] > 0]
    print(end="")
    return paddle.nonzero(rows[:, 1:] > 6), rows[None, :, T([0, 1])]


def test_the_bytecode_tracer_does_not_trip_over_a_check():
    with so.audit() as report:
        positions, rows = paddle.jit.to_static(with_a_break, full_graph=False)(A(3, 4))
    assert (len(positions), rows.tolist()) == (4, [[[4, 5], [8, 9]]])
    assert report.calls


def children():
    """Those that a script's os.wait() would wait for."""
    found = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, int(pid), os.WEXITED | os.WNOHANG | os.WNOWAIT)
            found.add(pid)
    return found


def test_the_script_notices_nothing():
    def script():
        random.seed(0), np.random.seed(0), paddle.seed(0)
        w = A(4, 4, trainable=True)
        y = w * paddle.rand([4, 4])
        for step in range(200):
            y[1:][step % 3] = y[0] * random.random() + np.random.rand()
        y.sum().backward()
        return y.tolist(), w.grad.tolist(), y.inplace_version, paddle.rand([1]).tolist()

    with so.patch():
        expected = script()
    earlier = children()  # such as the resource tracker of another test's DataLoader
    with so.audit() as report:
        assert script() == expected
        assert children() <= earlier
    assert 0 < report.checked < report.calls == 600
    before = so.patch_report()
    A(2)[0]
    assert so.patch_report() == before


@pytest.mark.usefixtures("on_cpu")  # a fork cannot use a GPU
def test_threads_forks_and_inner_audits_add_up():
    with so.audit() as outer:
        with so.audit() as inner:
            wrong_shape()
        thread = threading.Thread(target=wrong_shape)
        thread.start()
        thread.join()
        if not (child := os.fork()):
            try:
                wrong_shape()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    assert [finding.count for finding in inner.findings] == [1]
    assert [(finding.count, finding.calls) for finding in outer.findings] == [(3, 3)]
    assert outer.processes == 2


def test_the_report_survives_an_exception():
    with pytest.raises(IndexError), so.audit() as report:
        A(5)[T([7])] = 1
    assert [finding.kind for finding in report.findings] == ["out of bounds"]
