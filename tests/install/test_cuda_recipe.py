"""Which GPUs a build is for, and what makes it a different build. Scripts play the compilers."""

import pytest

from paddle_safeops._build import cuda, recipe

CUDA_11 = [50, 61, 70, 75, 80, 86, 89, 90]
CUDA_13 = [75, 80, 86, 89, 90, 100, 110, 103, 120, 121]


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def set_up(known, gpus):
        script(tmp_path / "bin/nvcc", "echo " + " ".join(f"sm_{number}" for number in known))
        monkeypatch.setattr(cuda, "find_toolkit", lambda: tmp_path)
        monkeypatch.setattr(cuda, "present_architectures", lambda: gpus)
        return tmp_path

    for variable in cuda.FLAG_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return set_up


@pytest.mark.parametrize(
    ("known", "gpus", "expected"),
    [
        (CUDA_13, [86], [86]),
        (CUDA_13, [90, 120], [90, 120]),
        (CUDA_11, [86, 120], [86, 90]),
        (CUDA_11, [61, 70], [70]),
        (CUDA_11, [], [70, 80, 90]),
        (CUDA_13, [], [75, 80, 90, 100, 120]),
        (CUDA_13, [70], [75, 80, 90, 100, 120]),
    ],
)
def test_architectures(machine, known, gpus, expected):
    machine_code = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in expected]
    ptx = f"-gencode=arch=compute_{expected[-1]},code=compute_{expected[-1]}"
    assert cuda.architecture_flags(machine(known, gpus)) == [*machine_code, ptx]


def test_the_users_list_wins(machine, monkeypatch):
    monkeypatch.setenv(cuda.ARCHITECTURES_VARIABLE, "9.0;8.0")
    assert cuda.architectures(machine(CUDA_13, [120])) == [80, 90]


@pytest.mark.parametrize("variable", cuda.FLAG_VARIABLES)
def test_flags_change_the_key(machine, monkeypatch, variable):
    machine(CUDA_13, [])
    before = recipe.toolchain_keys()
    monkeypatch.setenv(variable, "80")
    assert recipe.toolchain_keys() != before


def test_the_host_compiler_of_nvcc_changes_the_key(machine, monkeypatch):
    folder = machine(CUDA_13, []) / "bin"
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    monkeypatch.setenv("CC", "gcc")
    before = recipe.toolchain_keys()
    script(folder / "cc", "exit 1")
    assert recipe.toolchain_keys() != before


def test_a_build_without_gpus_serves_any_machine_and_one_for_other_gpus_does_not(machine):
    keys = []
    for gpus in ([], [80], [90]):
        machine(CUDA_13, gpus)
        keys.append(recipe.toolchain_keys())
    (broad,), (ampere, fallback), hopper = keys
    assert broad == fallback == hopper[1]
    assert ampere not in hopper
