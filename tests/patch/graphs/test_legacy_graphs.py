"""Paddle 3 without PIR keeps stock's graphs, and the patch says so."""

import paddle
import pytest

from support.processes import run_python


@pytest.mark.skipif(paddle.__version__.startswith("2."), reason="there the patch builds them")
def test_one_warning_names_the_line():
    code = """
        import inspect, warnings, paddle, paddle_safeops as so
        so.patch()
        paddle.enable_static()
        x = paddle.static.data("x", [3, 4])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            _, line = x[0], inspect.currentframe().f_lineno
            x[1], paddle.nonzero(x)
        lines = [w.lineno for w in caught if "FLAGS_enable_pir_api=0" in str(w.message)]
        assert lines == [line], lines
    """
    run_python(code, FLAGS_enable_pir_api=0)
