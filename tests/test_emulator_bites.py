"""Plants a fault in a copy of a kernel, and expects the ordinary cases to catch it."""

import pytest

from native import build
from native.run import pytest_command
from support.processes import ROOT, run

#: The case that must fail, and what it must say.
CATCHES = {
    "misaligned_vector": ("test_row_that_starts_between_vectors", "misaligned address"),
    "narrow_offsets": ("test_far_offsets and test_copies", "AssertionError|AddressSanitizer"),
    "tile_overrun": ("test_transposes_around_every_tile_size and int64", "AddressSanitizer"),
    "missing_barrier": ("test_transposes_around_every_tile_size and int64", "AssertionError"),
}


@pytest.mark.parametrize("fault", build.FAULTS)
def test_planted_fault_is_caught(fault):
    build.build(fault)
    cases, symptoms = CATCHES[fault]
    command = pytest_command(fault, "-x", "tests/kernels", "tests/native", "-k", cases)
    finished = run(*command, check=False, cwd=ROOT, **build.environment(fault))
    assert finished.returncode != 0
    output = finished.stdout + finished.stderr
    assert any(symptom in output for symptom in symptoms.split("|")), output
