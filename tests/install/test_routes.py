"""Each way to install the package, then a run from outside the checkout."""

import importlib.metadata
import shutil
import sys
import tarfile
import zipfile

import pytest

import paddle_safeops as so
from support.processes import ROOT, run, run_python

USE = """
    import os, sys, paddle, paddle_safeops as so
    assert so.__file__.startswith(sys.argv[1]), so.__file__
    assert so.nonzero(paddle.to_tensor([0, 5])).tolist() == [[1]]
    import paddle_safeops.__main__
    assert os.path.isfile(f"{so.__path__[0]}/_patch/startup/sitecustomize.py")
"""


@pytest.fixture
def checkout(tmp_path):
    """The project's files, away from any build products."""
    copy = tmp_path / "checkout"
    products = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in ("custom_ops", "python"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=products)
    for name in ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, copy)
    return copy


def files_under(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def pip(*arguments):
    return run(sys.executable, "-m", "pip", *arguments, "--no-deps")


def install_and_use(requirement, tmp_path, **environment):
    site = tmp_path / "site"
    pip("install", "--target", site, requirement)
    return run_python(USE, site, cwd="/", PYTHONPATH=site, **environment)


def run_the_demo(site):
    """With the installed command, in a folder that has the script as a module."""
    shutil.copy(ROOT / "examples/demo.py", folder := site.parent)
    command = sys.executable, site / "bin/paddle-safeops", "run", "-m", "demo"
    assert "0.002" in run(*command, cwd=folder, PYTHONPATH=site).stdout


def test_folder(checkout, tmp_path):
    install_and_use(checkout, tmp_path)


def test_git(checkout, tmp_path):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.com"
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *command, cwd=checkout)
    install_and_use(f"git+file://{checkout}", tmp_path)
    run_the_demo(tmp_path / "site")


def test_sdist_and_wheel(checkout, tmp_path):
    sources = files_under(checkout / "custom_ops")
    modules = {name for name in files_under(checkout / "python") if name.endswith(".py")}
    assert "safeops/offsets.h" in sources
    assert "paddle_safeops/__init__.py" in modules

    run(sys.executable, "-m", "build", "--outdir", tmp_path, checkout, cwd=tmp_path)
    (sdist,), (wheel,) = tmp_path.glob("*.tar.gz"), tmp_path.glob("*-py3-none-any.whl")
    with tarfile.open(sdist) as archive:
        in_sdist = {name.partition("/")[2] for name in archive.getnames()}
    assert not [name for name in in_sdist if name.endswith((".so", ".o"))]
    assert not {f"custom_ops/{name}" for name in sources} - in_sdist
    assert not {f"python/{name}" for name in modules} - in_sdist
    with zipfile.ZipFile(wheel) as archive:
        in_wheel = set(archive.namelist())
    assert not {f"paddle_safeops/_sources/{name}" for name in sources} - in_wheel
    assert not modules - in_wheel

    install_and_use(sdist, tmp_path / "from_sdist")
    install_and_use(wheel, tmp_path / "from_wheel")
    run_the_demo(tmp_path / "from_wheel/site")


def test_ahead_of_time_wheel_needs_no_compiler(checkout, tmp_path):
    pip("wheel", "--no-build-isolation", "--wheel-dir", tmp_path, checkout)
    (wheel,) = tmp_path.glob("*-linux_*.whl")
    with zipfile.ZipFile(wheel) as archive:
        built = [name for name in archive.namelist() if "_prebuilt" in name or name.endswith(".o")]
    assert sorted(name.rpartition(".")[2] for name in built) == ["autograd", "so"]

    bare = {"CC": "no-compiler", "CXX": "no-compiler", "PADDLE_SAFEOPS_CACHE": tmp_path / "cache"}
    install_and_use(wheel, tmp_path, **bare)
    assert not (tmp_path / "cache").exists()

    upgraded = "import paddle; paddle.version.commit = 'new'; import paddle_safeops as s; s.load()"
    refused = run_python(upgraded, check=False, PYTHONPATH=tmp_path / "site", **bare)
    assert "needs a C++17 compiler" in refused.stderr


def test_paddle_comes_only_with_an_extra():
    requirements = importlib.metadata.requires("paddle-safeops")
    extras = [line.rpartition("==")[2].strip(" '\"") for line in requirements if "paddle" in line]
    assert extras == ["cpu", "gpu"]


def test_missing_paddle_gets_one_line():
    without_packages = sys.executable, "-S"
    options = {"check": False, "PYTHONPATH": ROOT / "python"}
    command = run(*without_packages, "-m", "paddle_safeops", "build", **options)
    assert command.returncode == 1
    (line,) = command.stderr.splitlines()
    assert line.startswith("paddle-safeops needs PaddlePaddle")
    imported = run(*without_packages, "-c", "from paddle_safeops import patch", **options)
    assert imported.stderr.splitlines()[-1] == f"ImportError: {line}"


def test_paddle_s_warning_about_ccache_stays_out_of_the_commands(tmp_path):
    so.load()  # since there is no compiler on this path either
    (tmp_path / "timeout").symlink_to(shutil.which("timeout"))
    bare = {"PATH": tmp_path, "CC": None, "CXX": None}
    if "ccache" not in run(sys.executable, "-c", "import paddle", **bare).stderr:
        pytest.skip("this Paddle does not warn")
    for words in ["build"], ["run", "-c", "import paddle"]:
        assert "ccache" not in run(sys.executable, "-m", "paddle_safeops", *words, **bare).stderr
