"""help() on a public name is complete, and its example prints what it says."""

import zlib  # noqa: F401, I001 (loaded after Paddle 2.6.2, it crashes)
import doctest
import inspect
import re

import pytest

import paddle_safeops as so
from paddle_safeops import _patch

FUNCTIONS = [name for name in so.__all__ if not inspect.isclass(getattr(so, name))]


def section(name, title):
    """The indented lines under a heading such as "Args:", or "" if there is none."""
    text = inspect.cleandoc(getattr(so, name).__doc__ or "")  # getdoc would inherit a base's
    found = re.search(rf"^{title}:\n((?:    .*\n|\n)*)", text + "\n", re.MULTILINE)
    return found[1] if found else ""


def settings():
    return so.get_num_threads(), so.get_instruction_set(), so.get_index_checks(), [*_patch._patched]


@pytest.mark.parametrize("name", so.__all__)
def test_example_runs_and_restores_the_settings(name):
    # It starts without globals, so that it also runs when pasted.
    example = doctest.DocTestParser().get_doctest(getattr(so, name).__doc__, {}, name, None, 0)
    assert f"so.{name}" in section(name, "Example"), f"{name} has no example that uses it"
    assert not any(step.options.get(doctest.SKIP) for step in example.examples)

    before, report = settings(), []
    result = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert result.attempted
    assert not result.failed, "".join(report)
    assert settings() == before


@pytest.mark.parametrize("name", FUNCTIONS)
def test_args_names_exactly_the_parameters(name):
    documented = re.findall(r"^    (\S+):", section(name, "Args"), re.MULTILINE)
    assert documented == list(inspect.signature(getattr(so, name)).parameters)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_is_described(name):
    has_result = inspect.signature(getattr(so, name)).return_annotation not in (None, "None")
    assert bool(section(name, "Returns")) == has_result
