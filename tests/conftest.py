"""The `ops` fixture takes and gives NumPy arrays, so that the cases serve every back end."""

import sys

import pytest

#: These compile, start many processes, or take gigabytes.
SLOW = (
    "tests/audit/test_command.py",
    "tests/audit/test_exports.py",
    "tests/audit/test_plugin.py",
    "tests/install/",
    "tests/paddle_api/test_large.py",
    "tests/paddle_api/test_settings.py",
    "tests/paddle_api/test_stock_faults.py",
    "tests/patch/test_doctor.py",
    "tests/patch/test_run.py",
    "tests/server/",
    "tests/stress/",
    "tests/sweep/",
    "tests/test_docs.py",
    "tests/training/test_grad_node_check.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_generate_tests(metafunc):
    if "ops" not in metafunc.fixturenames:
        return
    name = metafunc.config.getoption("backend")
    if name == "paddle":
        import paddle_safeops
        from support.paddle_backend import PLACES, ROUTES

        # The kernels cannot tell the routes apart, so one route tries the other instruction sets.
        best = paddle_safeops.get_instruction_set()
        usual = [f"{route}-{target}" for route in ROUTES for target in [best, *PLACES[1:]]]
        others = [f"eager-{name}" for name in paddle_safeops.instruction_sets() if name != best]
        slow = [pytest.param(name, marks=pytest.mark.slow) for name in [*usual[1:], *others]]
        variants = [usual[0], *slow]
    else:
        from native.backend import open_backend

        variants = open_backend(name).variants
    metafunc.parametrize("ops", variants, indirect=True)


@pytest.fixture
def ops(request):
    name = request.config.getoption("backend")
    if name != "paddle":
        from native.backend import open_backend

        backend = open_backend(name)
        backend.select(request.param)
        yield backend
        return

    import paddle

    import paddle_safeops
    from support.paddle_backend import PaddleBackend, through

    route, target = request.param.split("-")
    best, threads = paddle_safeops.get_instruction_set(), paddle_safeops.get_num_threads()
    paddle.set_device("gpu" if target == "gpu" else "cpu")
    paddle_safeops.set_instruction_set(best if target == "gpu" else target)
    paddle_safeops.set_num_threads(3)  # uneven pieces, however many cores there are
    with through(route):
        yield PaddleBackend()
    paddle_safeops.set_instruction_set(best)
    paddle_safeops.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _keeps_the_default_device():
    """That is a GPU where Paddle has one, so a test that names no device runs there."""
    paddle = sys.modules.get("paddle")
    device = paddle and paddle.get_device()
    yield
    if device:
        paddle.set_device(device)


@pytest.fixture(autouse=True, scope="module")
def _frees_gpu_memory():
    """A simulated GPU opens and closes all of Paddle's pool for each piece of work."""
    yield
    paddle = sys.modules.get("paddle")
    if paddle and paddle.device.cuda.device_count():
        paddle.device.cuda.empty_cache()


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        default="paddle",
        help="what runs tests/kernels: paddle, or a build that tests/native/build.py knows",
    )
