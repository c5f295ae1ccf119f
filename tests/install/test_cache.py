"""The JIT cache, on a copy of the package whose C++ is a few lines and so compiles at once."""

import ctypes
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from paddle_safeops import BuildError
from paddle_safeops._build import recipe, store
from paddle_safeops._native import library as _library
from support.processes import ROOT, run, run_python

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
    folder = package / "_sources/safeops/ops/nested"
    folder.mkdir(parents=True)
    (folder / "answer.h").write_text("constexpr int kAnswer = 42;\n")
    (folder / "answer.cc").write_text(
        '#include "safeops/ops/nested/answer.h"\n'
        'extern "C" __attribute__((visibility("default"))) int answer() { return kAnswer; }\n'
    )
    monkeypatch.setenv("PADDLE_SAFEOPS_CACHE", str(tmp_path / "the cache"))
    monkeypatch.setattr(recipe, "_PACKAGE", package)
    return package


def ensure(package, **options):
    return run_python(ENSURE, package, **options)


def test_simultaneous_cold_starts_compile_once(package):
    with ThreadPoolExecutor(8) as pool:
        runs = list(pool.map(ensure, [package] * 8))
    assert {finished.stdout.strip() for finished in runs} == {str(store.find_library())}
    assert sum("compiling kernels for Paddle" in finished.stderr for finished in runs) == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(package, monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    store.ensure_library()
    shown = capsys.readouterr().err.partition("\n")[2]
    clear = "\r\x1b[K"
    assert shown == (f"{clear}paddle-safeops: compiled 1 of 1 files{clear}" if is_terminal else "")


def test_key_covers_all_that_shapes_the_library(package, monkeypatch, tmp_path):
    store.ensure_library()
    compiler = tmp_path / "bin" / "g++"
    compiler.parent.mkdir()
    compiler.write_text("another compiler under the same name")
    changes = [
        lambda m: m.setattr(recipe, "_CXX_FLAGS", ["-O0"]),
        lambda m: m.setenv("CXXFLAGS", "-O1"),
        lambda m: m.setenv("CXX", "g++ -m64"),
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
        path = package / "_sources/safeops/ops/nested" / name
        original = path.read_text()
        path.write_text(original + "\n")
        assert store.find_library() is None
        path.write_text(original)


def truncate(library):
    library.write_bytes(library.read_bytes()[:1000])


def put_a_folder_for_the_library(library):
    library.unlink()
    library.mkdir()


def put_a_file_for_the_entry(library):
    shutil.rmtree(library.parent)
    library.parent.touch()


def test_damaged_cache_is_rebuilt(package):
    library = store.ensure_library()
    for damage in (truncate, put_a_folder_for_the_library, put_a_file_for_the_entry):
        damage(library)
        assert store.find_library() is None
        library = store.ensure_library()
        assert store.find_library() == library
        assert ctypes.CDLL(library).answer() == 42


def test_library_that_cannot_be_loaded_says_what_to_do(package):
    """Its checksum is right, as on a file system that forbids execution."""
    library = store.ensure_library()
    with pytest.raises(BuildError, match=f"could not load its kernels: .* Delete {library.parent}"):
        _library._open(library)  # the stand-in is no Python module


def test_killed_build_publishes_nothing_and_blocks_nobody(package, tmp_path, monkeypatch):
    """Only the process that asked is killed, halfway."""
    stalled, compiler = tmp_path / "stalled", tmp_path / "stalls-once"
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *answer.cc*) mkdir {stalled} && exec sleep 600;; esac\n'
        'exec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    monkeypatch.setenv("CXX", str(compiler))
    command = [sys.executable, "-W", "ignore", "-c", ENSURE, package]
    process = subprocess.Popen(command)
    try:
        while not stalled.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
        process.wait()
        assert store.find_library() is None
        assert list(store.cache_root().glob("*/scratch-*"))
        assert ensure(package, seconds=120).stdout.strip() == str(store.find_library())
        assert not list(store.cache_root().glob("*/scratch-*"))
    finally:
        process.kill()


def test_without_a_compiler_only_a_filled_cache_will_do(package, monkeypatch):
    library = store.ensure_library()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CC", "no-compiler")
    assert store.ensure_library() == library
    monkeypatch.setattr(recipe.paddle.version, "commit", "other")
    with pytest.raises(BuildError, match="'no-compiler' was not found"):
        store.ensure_library()


def test_upgraded_paddle_does_not_get_the_installed_library(package, monkeypatch):
    monkeypatch.setattr(store, "__file__", str(package / "_build/store.py"))
    prebuilt = package / store.PREBUILT / recipe.binary_key()
    prebuilt.mkdir(parents=True)
    installed = store.build_into(prebuilt)
    assert store.ensure_library() == installed
    monkeypatch.setattr(recipe.paddle.version, "commit", "newer")
    assert store.ensure_library().is_relative_to(store.cache_root())


def test_paddle_in_a_folder_with_spaces(package, tmp_path):
    site = tmp_path / "site packages"
    site.mkdir()
    (site / "paddle").symlink_to(Path(recipe.paddle.__file__).parent)
    assert ensure(package, PYTHONPATH=site).stdout.strip() == str(store.find_library())


def test_read_only_home(package, tmp_path):
    home = tmp_path / "home"
    (home / ".cache/paddle/dataset").mkdir(parents=True)  # which importing Paddle needs
    for folder in (home / ".cache", home):
        folder.chmod(0o555)
    # Root would write there all the same.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_user, sys.executable, "-W", "ignore", "-c", ENSURE, package]
    options = {"HOME": home, "XDG_CACHE_HOME": None, "CCACHE_DISABLE": 1}
    refused = run(*command, check=False, PADDLE_SAFEOPS_CACHE=None, **options)
    assert "Set PADDLE_SAFEOPS_CACHE to a writable directory" in refused.stderr

    library = Path(run(*command, **options).stdout.strip())
    library.parent.chmod(0o555)
    assert run(*command, **options).stdout.strip() == str(library)


def test_failure_shows_the_message_of_the_compiler(package):
    (package / "_sources/safeops/ops/nested/answer.h").write_text("#error the header is broken\n")
    failed = ensure(package, check=False)
    assert "BuildError" in failed.stderr
    assert "#error the header is broken" in failed.stderr
    assert store.find_library() is None


def test_missing_python_headers_are_named(package):
    (package / "_sources/safeops/ops/nested/answer.h").write_text("#include <absent/Python.h>\n")
    with pytest.raises(BuildError, match="Install Python's headers"):
        store.ensure_library()


@pytest.mark.parametrize("version", ["3.4.0", "0.0.0"])
def test_a_newer_paddle_gets_cxx_20_and_one_message(package, monkeypatch, version):
    (package / "_sources/safeops/ops/nested/answer.h").write_text(
        "#if __cplusplus >= 202002\n#error Paddle has changed\n#endif\n#error a later error\n"
    )
    monkeypatch.setattr(recipe.paddle, "__version__", version)
    with pytest.raises(BuildError, match=f"Paddle {version}, which is newer.*has changed$") as e:
        store.ensure_library()
    assert "\n" not in str(e.value)


def test_unusable_cache_says_what_to_set(package):
    failed = ensure(package, check=False, PADDLE_SAFEOPS_CACHE="/dev/null/cache")
    assert "Set PADDLE_SAFEOPS_CACHE to a writable directory" in failed.stderr
