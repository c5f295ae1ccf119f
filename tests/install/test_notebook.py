"""The package in a real Jupyter kernel."""

import re

import pytest

from support.processes import ROOT

manager = pytest.importorskip("jupyter_client.manager")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_cell(tmp_path_factory):
    """Gives all that the cell shows, as text."""
    kernel, client = manager.start_new_kernel(cwd=tmp_path_factory.mktemp("notebook"))

    def run(code):
        shown = []

        def show(message):
            content = message["content"]
            shown.append(content.get("text") or content.get("data", {}).get("text/plain", ""))
            shown.extend(content.get("traceback", ()))

        reply = client.execute_interactive(code, output_hook=show, timeout=600)
        run.status = reply["content"]["status"]
        return "".join(shown)

    assert "paddle-safeops has patched" in run("%load_ext paddle_safeops")
    run("import paddle, paddle_safeops as so")
    yield run
    client.stop_channels()
    kernel.shutdown_kernel(now=True)


def test_the_extension_patches_until_it_is_unloaded(run_cell):
    shape = "list(paddle.ones([3, 4])[None, :, paddle.to_tensor([0, 1])].shape)"
    assert run_cell(shape) == "[1, 3, 2]"
    assert re.match(r"Op +Served +Passed", run_cell("so.patch_report()"))
    run_cell("%unload_ext paddle_safeops")
    assert not run_cell(shape).endswith("[1, 3, 2]")
    assert run_cell("so.patch('nonzero')").startswith("paddle-safeops has patched nonzero.")
    run_cell("%load_ext paddle_safeops")


def test_the_magic_names_the_lines_of_cells(run_cell):
    earlier = run_cell(
        "def columns(x):\n    return x[None, :, paddle.to_tensor([0, 1])]\n"
        "len(In) - 1"  # the number of this cell
    )
    shown = run_cell(
        "%%safeops_audit\nx = paddle.ones([3, 4])\n\ny = x[None, :, paddle.to_tensor([2, 1])]\n"
        "z = columns(x)"
    )
    assert f"Cell In[{earlier}]:2: return x[None" in shown
    assert f"Cell In[{int(earlier) + 1}]:4: y = x[None" in shown
    assert "goes wrong on 2 lines" in shown
    assert run_cell("list(y.shape)") == "[1, 3, 2]"


def test_another_cell_magic_and_the_function(run_cell):
    fault = "paddle.ones([3, 4])[None, :, paddle.to_tensor([2, 1])]"
    shown = run_cell(f"%%safeops_audit\n%%time\ny = {fault}")
    assert "Wall time" in shown
    assert "goes wrong on 1 line" in shown
    shown = run_cell(f"with so.audit() as report:\n    {fault}\nreport")
    assert re.search(r"Cell In\[\d+\]:2: paddle.ones", shown)


def test_a_cell_that_fails_and_a_bad_option(run_cell):
    shown = run_cell("%%safeops_audit\n1 / 0")
    assert "ZeroDivisionError" in shown
    assert "has failed, so the audit ends there" in shown
    assert run_cell.status == "error"  # which stops the cells in the queue
    assert "takes no option but --real-values" in run_cell("%%safeops_audit -x\npass")


def test_a_command_leaves_the_kernel_alive(run_cell):
    run_cell("kept = 5")
    assert "0.002" in run_cell(f"%run -m paddle_safeops -- run {ROOT / 'examples/demo.py'}")
    refusal = run_cell("%run -m paddle_safeops audit absent.py")
    assert "there is no script" in refusal
    assert "ended with status 2" in refusal
    assert run_cell("kept") == "5"
