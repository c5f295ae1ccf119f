"""The self-test of a card, and the way out to stock where it or the card fails."""

import json
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import paddle
import pytest

from paddle_safeops._build import store
from paddle_safeops._native.library import native
from support.gpus import needs_gpu, needs_simulation
from support.processes import run, run_python
from support.static import model_files

pytestmark = needs_gpu

VERDICT = """
    import json, time, paddle_safeops as so
    from paddle_safeops._native.library import native
    started = time.monotonic()
    print(json.dumps([native.self_test(0), time.monotonic() - started]))
"""


@pytest.fixture
def cache(tmp_path):
    """One that has the library, and no verdict."""
    entry = store.find_library().parent
    (tmp_path / entry.name).symlink_to(entry)
    return tmp_path


def records(cache):
    return sorted(cache.glob("self-tests/*"))


def verdict(cache, **environment):
    return json.loads(run_python(VERDICT, PADDLE_SAFEOPS_CACHE=cache, **environment).stdout)[0]


def messages(finished):
    return [line for line in finished.stderr.splitlines() if line.startswith("paddle-safeops: ")]


def test_every_kernel_passes():
    assert native.self_test(0) == {}


def test_the_verdict_is_cached_and_a_damaged_one_is_made_anew(cache):
    with ThreadPoolExecutor(2) as ranks:
        assert list(ranks.map(verdict, [cache] * 2)) == [{}, {}]
    (record,) = records(cache)
    passed = record.read_text()
    record.write_text(passed[:-2] + "-as planted\n")
    assert verdict(cache) == {"roi_pool": "it fails its self-test: as planted"}
    assert verdict(cache, PADDLE_SAFEOPS_SELF_TEST="off") == {}
    record.write_text(passed[:5])
    assert (verdict(cache), record.read_text()) == ({}, passed)


def test_a_bad_setting_is_refused():
    finished = run_python(VERDICT, check=False, PADDLE_SAFEOPS_SELF_TEST="no")
    assert "PADDLE_SAFEOPS_SELF_TEST must be 'on' or 'off', got 'no'" in finished.stderr


@needs_simulation
@pytest.mark.parametrize(
    ("fault", "kernels", "reason", "is_cached"),
    [
        ("skip:RoiPlan", ["roi_align", "roi_pool"], "differs from the CPU", True),
        ("crash:LevelRank", ["distribute_fpn_proposals"], "it ended with Aborted", True),
        ("hang:LevelRank", ["distribute_fpn_proposals"], "it ran out of time", False),
        ("exclusive", ["copy"], "did not finish: CUDA failed to select a device", False),
    ],
)
def test_a_planted_fault_is_found(cache, fault, kernels, reason, is_cached):
    problems = verdict(cache, SIMULATED_GPU_FAULT=fault)
    assert list(problems) == kernels
    assert all(reason in problem for problem in problems.values())
    assert [bool(record.read_text()) for record in records(cache)] == [is_cached]


@needs_simulation
def test_only_the_faulty_kernel_is_left_to_stock(tmp_path):
    code = """
        import zlib, paddle, pytest, paddle_safeops as so
        T = paddle.to_tensor
        inputs = paddle.ones([1, 1, 4, 4]), T([[0.0, 0, 2, 2]]), T([1], "int32")
        def cut(x, boxes, counts):
            return paddle.vision.ops.roi_align(x, boxes, counts, 1)[:, [0]]
        so.patch()
        for function in cut, paddle.jit.to_static(cut, full_graph=True):
            assert function(*inputs).tolist() == [[[[1]]]]
        report = so.patch_report()
        assert report.passed["roi_align"]["failed self-test"] == 1
        assert report.kernels_passed == {"roi_align": 2}
        assert report.served["getitem"] and report.kernels
        with pytest.raises(so.KernelUnavailableError, match="roi_align kernel is not used"):
            so.roi_align(*inputs, 1)
    """
    script = tmp_path / "script.py"  # to_static reads the source
    script.write_text(textwrap.dedent(code))
    (message,) = messages(run(sys.executable, script, SIMULATED_GPU_FAULT="skip:RoiPlan"))
    assert "roi_align, roi_pool" in message


@needs_simulation
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("no-machine-code", "no machine code for the GPU"),
        ("exclusive", "failed self-test"),
        ("skip:OffsetSource", "failed self-test"),
    ],
)
def test_the_way_out_to_stock_is_complete(fault, reason):
    script = Path(__file__).with_name("as_stock.py")
    finished = run(sys.executable, "-W", "ignore", script, SIMULATED_GPU_FAULT=fault)
    assert reason in finished.stdout
    assert len(messages(finished)) == 1


@needs_simulation
def test_the_doctor_shows_why():
    code = "from paddle_safeops._doctor import gpus; print(*gpus.advice(['cpu', 'gpu:1']))"
    advice = run_python(code, SIMULATED_GPU_FAULT="skip:RoiPlan").stdout
    assert "roi_pool: it fails its self-test: roi_pool(boxes: float32 [23, 4]" in advice


SERVER = """
    import ctypes, sys, numpy as np, paddle
    ctypes.CDLL(paddle.base.libpaddle.__file__, ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(sys.argv[1])
    library.safeops_patch.restype = library.safeops_report.restype = ctypes.c_char_p
    assert library.safeops_patch() is None
    config = paddle.inference.Config(*sys.argv[2:])
    config.enable_use_gpu(16, 0)
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(np.float32([0, 3, 0, 4]))
    predictor.run()
    print(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist())
    print(library.safeops_report().decode())
    assert "paddle_safeops" not in sys.modules
"""


def test_a_server_uses_the_same_verdict(cache):
    def positions(x):
        return paddle.nonzero(x[::-1])

    library = run(sys.executable, "-m", "paddle_safeops", "build", "--server").stdout.strip()
    spec = paddle.static.InputSpec([4], name="x")
    paddle.jit.save(paddle.jit.to_static(positions, [spec], full_graph=True), str(cache / "model"))

    def serve():
        finished = run_python(
            SERVER, library, *model_files(cache / "model"), PADDLE_SAFEOPS_CACHE=cache
        )
        assert "[[0], [2]]" in finished.stdout
        assert "strided_slice_raw: 1" in finished.stdout or "strided_slice: 1" in finished.stdout
        return "nonzero: 1" in finished.stdout, messages(finished)

    assert serve() == (True, [])
    (record,) = records(cache)
    record.write_text(record.read_text().replace("+\n" * 4, "+\n" * 3 + "-as planted\n", 1))
    is_served, (message,) = serve()
    assert not is_served
    assert "kernels of nonzero," in message
    assert verdict(cache) == {"nonzero": "it fails its self-test: as planted"}
