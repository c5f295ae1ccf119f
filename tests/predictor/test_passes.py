"""Under the patch, the Predictor gives the eager answer on every request and in every clone.

SAFEOPS_TEST_EXAMPLES sets the number of random programs, for a long run.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from support import serving_programs as programs
from support.processes import run, run_python
from support.static import predictor_for, run_predictor

PROGRAMS = int(os.environ.get("SAFEOPS_TEST_EXAMPLES", 16))
IS_2_6 = paddle.__version__.startswith("2.")
ENGINES = ["plain", "onednn", *["gpu"] * bool(paddle.device.cuda.device_count())]
ROW = ([1], "int64")
F32 = np.float32
each_engine = pytest.mark.parametrize("engine", ENGINES)


def server(prefix, engine):
    so.patch()
    return predictor_for(prefix, engine == "onednn", engine == "gpu")


def answers(prefix, engine, *requests):
    predictor = server(prefix, engine)
    return [run_predictor(predictor, request)[0].tolist() for request in requests]


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_programs(seed, export, tmp_path):
    source = programs.draw_source(seed, in_place_arithmetic=not IS_2_6)
    forward = programs.load(source, tmp_path / f"program_{seed}.py", programs.OnPaddle)
    reference = programs.load(source, tmp_path / "reference.py", programs.OnNumPy)
    if seed % 4 == 3:  # most are stock's exports
        so.patch()
    prefix = export(forward, [-1, 4], [-1, 4], ROW)

    def check(predictor, seed):
        for request in programs.requests(seed):
            expected = reference(*request)
            for result, wanted in zip(run_predictor(predictor, request), expected):
                np.testing.assert_allclose(result, wanted, 1e-4, 1e-4, err_msg=engine + source)

    for engine in ENGINES:
        predictor = server(prefix, engine)
        check(predictor, 0)
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(check, [predictor, predictor.clone(), predictor.clone()], [1, 2, 3]))


def fill_a_row(x, row):
    slots = paddle.zeros([3, 2])
    slots[row] = x
    return slots + 1


def fill_a_row_in_a_branch(x, row):
    slots = paddle.zeros([3, 2])
    if x.sum() > 0:
        slots[row] = x
    return slots + 1


def fill_a_row_in_a_loop(x, row):
    slots, others = paddle.zeros([3, 2]), paddle.zeros([3, 2])
    for i in range(row[0], row[0] + 1):
        slots[i] = x[0]
    return slots + others + 1


@each_engine
@pytest.mark.parametrize("fill", [fill_a_row, fill_a_row_in_a_branch, fill_a_row_in_a_loop])
def test_no_request_shows_in_the_next(export, engine, fill):
    requests = [F32([[5, 6]]), [0]], [F32([[1, 2]]), [2]]
    assert answers(export(fill, [1, 2], ROW), engine, *requests) == [
        [[6, 7], [1, 1], [1, 1]],
        [[1, 1], [1, 1], [2, 3]],
    ]


def change_a_clone(x):
    before = x * 2
    after = before.clone()
    after[0] = x[1]
    return after - before


@each_engine
def test_a_clone_stays_apart(export, engine):
    prefix = export(change_a_clone, [2, 2])
    assert answers(prefix, engine, [F32([[1, 2], [3, 4]])]) == [[[1, 0], [0, 0]]]


def overwrite_in_a_branch(x):
    y = x * 2
    z = y + 1
    if x.sum() > 0:
        z = y.cumsum().floor() + y.clone().floor().sign()
    return z + y


@each_engine
def test_a_branch_spares_what_is_used_after_it(export, engine):
    requests = [F32([1, 2])], [F32([-1, -2])]
    prefix = export(overwrite_in_a_branch, [2])
    assert answers(prefix, engine, *requests) == [[5, 11], [-3, -7]]


@each_engine
def test_an_input_stays_as_it_is(export, engine):
    predictor = server(export(lambda x: (x.reshape([-1, 1]).abs() - 1).floor(), [-1, 2]), engine)
    run_predictor(predictor, [F32([[-1, 3]])])
    assert predictor.get_input_handle("x0").copy_to_cpu().tolist() == [[-1, 3]]


@each_engine
def test_an_operand_is_broadcast_to_a_larger_batch(export, engine):
    prefix = export(lambda x, y: (x.abs() - y.abs()).abs(), [-1, 2], [-1, 2])
    assert answers(prefix, engine, [F32([[9, 8]]), F32([[1, 2], [3, 4]])]) == [[[8, 6], [6, 4]]]


@each_engine
def test_equal_outputs(export, engine):
    predictor = server(export(lambda x: (x.abs(), x.abs()), [2]), engine)
    assert np.array(run_predictor(predictor, [F32([1, -2])])[:2]).tolist() == [[1, 2]] * 2


class Memory(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("slots", paddle.zeros([3]))
        self.register_buffer("count", paddle.zeros([1]))

    def forward(self, x):
        before = self.slots * 2
        self.slots[1:] = x
        self.count[:1] = self.count + 1
        return paddle.concat([before, (self.slots * 2).abs(), self.count.abs().floor()])


@pytest.mark.skipif(IS_2_6, reason="its exports hold no writes to buffers")
@each_engine
def test_buffers_keep_what_the_model_writes(export, engine):
    memory = Memory()
    prefix = export(memory, [2], layers=[memory])
    assert answers(prefix, engine, [F32([1, 2])], [F32([3, 4])]) == [
        [0, 0, 0, 0, 2, 4, 1],
        [0, 2, 4, 0, 6, 8, 2],
    ]


def test_a_paddle_whose_linkage_cannot_be_reached(tmp_path):
    (tmp_path / "other.c").write_text("int dlinfo() { return -1; }")
    run("gcc", "-shared", "-fPIC", "other.c", "-o", "other.so", cwd=tmp_path)
    code = """
        import paddle, paddle_safeops as so
        so.patch()
        assert paddle.arange(4).reshape([2, 2])[::-1, [0]].tolist() == [[2], [0]]
        assert (-paddle.arange(4).reshape([2, 2]).T).tolist() == [[0, -2], [-1, -3]]
        assert "contiguous" not in so.patch_report().kernels
    """
    finished = run_python(code, LD_PRELOAD=tmp_path / "other.so")
    assert "delete constant_folding_pass and inplace_pass" in finished.stderr
