"""Includes run one way: paddle -> {cpu, cuda} -> core. Only paddle/ sees Paddle or Python."""

import re

import pytest

from support.processes import ROOT

MAY_INCLUDE = {"core": {"core"}, "cpu": {"core", "cpu"}, "cuda": {"core", "cuda"}}


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_includes(layer):
    files = list((ROOT / "custom_ops" / layer).iterdir())
    assert files
    for path in files:
        for bracket, header in re.findall(r'#include\s*(["<])([^">]+)', path.read_text()):
            if bracket == '"':
                assert header.split("/")[0] in MAY_INCLUDE[layer], f"{path} includes {header}"
            else:
                foreign = "paddle|py" if layer == "cuda" else "paddle|py|cuda|cub"
                assert not re.match(foreign, header, re.I), f"{path} includes {header}"


def test_sources_have_distinct_file_names():
    """Paddle 2.6 puts all object files in one folder."""
    names = [path.name for path in ROOT.glob("custom_ops/*/*") if path.suffix in (".cc", ".cu")]
    assert len(names) == len(set(names)) > 0
