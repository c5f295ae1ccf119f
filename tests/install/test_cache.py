"""The JIT cache, on a copy of the package whose C++ is a few lines and so compiles at once."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from paddle_safeops._build import recipe, store
from support.processes import ROOT, run_python

# Skips the package's __init__, which would try to open the stand-in library.
ENSURE = """
import sys, types
package = sys.modules["paddle_safeops"] = types.ModuleType("paddle_safeops")
package.__path__ = [sys.argv[1]]
from paddle_safeops._build import store
print(store.ensure_library())
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    package = tmp_path / "a folder" / "paddle_safeops"
    shutil.copytree(ROOT / "python/paddle_safeops/_build", package / "_build")
    core = package / "_sources/core"
    core.mkdir(parents=True)
    (core / "answer.h").write_text("constexpr int kAnswer = 42;\n")
    (core / "answer.cc").write_text('#include "core/answer.h"\nint answer() { return kAnswer; }\n')
    monkeypatch.setenv("PADDLE_SAFEOPS_CACHE", str(tmp_path / "the cache"))
    monkeypatch.setattr(recipe, "_PACKAGE", package)
    return package


def ensure(package, **options):
    return run_python(ENSURE, package, **options)


def test_simultaneous_cold_starts_compile_once(package):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(ensure, [package] * 4))
    assert {finished.stdout.strip() for finished in runs} == {str(store.find_library())}
    assert sum("compiling kernels for Paddle" in finished.stderr for finished in runs) == 1


def test_key_covers_all_that_shapes_the_library(package, monkeypatch, tmp_path):
    store.ensure_library()
    compiler = tmp_path / "bin" / "g++"
    compiler.parent.mkdir()
    compiler.write_text("another compiler under the same name")
    changes = [
        lambda m: m.setattr(recipe, "_CXX_FLAGS", ["-O0"]),
        lambda m: m.setenv("CXXFLAGS", "-O1"),
        lambda m: m.setenv("CXX", "clang++"),
        lambda m: m.setenv("PATH", str(compiler.parent), prepend=os.pathsep),
        lambda m: m.setitem(recipe.sysconfig.get_config_vars(), "SOABI", "cpython-399"),
        lambda m: m.setattr(recipe.paddle.version, "commit", "other"),
        lambda m: m.setattr(recipe.paddle.version, "full_version", "9.0.0"),
    ]
    for change in changes:
        with monkeypatch.context() as temporary:
            change(temporary)
            assert store.find_library() is None
    for name in ("answer.h", "answer.cc"):
        assert store.find_library() is not None
        path = package / "_sources/core" / name
        original = path.read_text()
        path.write_text(original + "\n")
        assert store.find_library() is None
        path.write_text(original)


def test_damaged_library_is_rebuilt(package):
    library = store.ensure_library()
    library.write_bytes(library.read_bytes()[:1000])
    assert store.find_library() is None
    assert store.ensure_library().stat().st_size > 1000


def test_killed_build_publishes_nothing_and_blocks_nobody(package):
    command = [sys.executable, "-W", "ignore", "-c", ENSURE, package]
    with subprocess.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as process:
        assert any(b"compiling kernels" in line for line in process.stderr)
        os.killpg(process.pid, 9)
    assert store.find_library() is None
    assert not list(store.ensure_library().parent.glob("scratch-*"))


def test_failure_shows_the_message_of_the_compiler(package):
    (package / "_sources/core/answer.h").write_text("#error the header is broken\n")
    failed = ensure(package, check=False)
    assert "BuildError" in failed.stderr
    assert "#error the header is broken" in failed.stderr
    assert store.find_library() is None


def test_unusable_cache_says_what_to_set(package):
    failed = ensure(package, check=False, PADDLE_SAFEOPS_CACHE="/dev/null/cache")
    assert "Set PADDLE_SAFEOPS_CACHE to a writable directory" in failed.stderr
