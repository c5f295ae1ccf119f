"""The quick part of the sweep. `make test-sweep` runs all of it."""

import re
import sys

import paddle
import pytest

from support.processes import ROOT, run

#: A few for each mechanism and each row of the guards.
QUICK = (
    r"paddle\.(a[bmrs].*|bmm|cast_|cum.*|dot|equal_?|frexp|matmul|multiplex|mv|ones|roll|stack|topk|"
    r"unique.*|view|where_)$|linalg\.(cholesky|det|eigvals|lu_solve|matmul|multi_dot|svd)$|"
    r"functional\.(adaptive_max|batch_norm|bilinear|c[lrt]|emb|gather|glu|grid|hsig|layer|max_un|"
    r"pixel|rnnt|softmax_with)|nn\.(GRU|SimpleRNN)$|init|geometric\.|text\.|ops\.[dpy]|exit\."
)


def sweep(*arguments):
    return run(sys.executable, "-m", "sweep", *arguments, check=False, cwd=ROOT / "tests")


def test_nothing_fails_under_the_patch_and_every_name_has_a_sample_or_a_reason():
    finished = sweep(QUICK)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert len(re.findall(r": 0 of [1-9]", finished.stdout)) == 7


def test_it_finds_each_kind_of_fault_in_stock():
    finished = sweep(
        "--stock", r"\.(bmm|cast_|embedding|batch_norm|roll|shard_index|another process)$"
    )
    assert finished.returncode == 1
    for found in (
        "paddle.bmm: #0 b=0: other memory shows in the results",
        "paddle.cast_: #0 row: stray write",
        "functional.embedding: #1 operand 0 has 4: accepted",
        "functional.embedding: #1 operand 0 has 268435456: crash",
        "functional.batch_norm: #0 column: other inputs",
        "paddle.shard_index: #0 nshards=2147483647: crash",
        "exit.another process:  column: other values",
    ):
        assert found in finished.stdout


@pytest.mark.skipif(paddle.__version__ != "3.3.1", reason="the whole sweep has run there")
def test_calls_in_graphs_give_the_eager_answer():
    names = r"paddle\.(diagonal_scatter|gcd_|to_tensor)$|nn\.(Flatten|Identity)$|init\.(eye|ones)_"
    finished = sweep("--graphs", names)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert "A call in a graph: 0 of 7" in finished.stdout
