"""The manual's examples run, its links lead somewhere, and its coverage table is current."""

import zlib  # noqa: F401, I001 (loaded after Paddle 2.6.2, it crashes)
import re
import sys

import paddle
import pytest

import coverage_table
from records import RECORDS
from support.processes import ROOT, run

# It builds an op, which tests/install/test_headers.py does.
RUN_ELSEWHERE = {"writing-ops.md"}
PAGES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
}


@pytest.mark.parametrize("page", sorted(PAGES.keys() - RUN_ELSEWHERE))
def test_examples(page, tmp_path):
    """The Python blocks of a page run from top to bottom, in a fresh process."""
    preamble = "import zlib"  # loaded after Paddle 2.6.2, it crashes
    script = tmp_path / "page.py"  # to_static reads the source
    script.write_text("\n".join([preamble, *PAGES[page]]))
    run(sys.executable, "-W", "ignore", script, cwd=tmp_path, PADDLE_EXTENSION_DIR=tmp_path)


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, f"{page.name} links to {target}#{anchor}"


def test_the_chinese_readme_has_the_same_commands_and_figures():
    def facts(name):
        text = (ROOT / name).read_text()
        blocks = re.findall(r"^```\w*\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
        commands = [line.partition("  #")[0].rstrip() for b in blocks for line in b.splitlines()]
        links = set(re.findall(r"\]\((?!README)([^)]*)\)", text))
        return commands, links, sorted(re.findall(r"\d+(?:[.,]\d+)*", text))

    assert facts("README.zh-CN.md") == facts("README.md")


def test_the_readme_s_figures_are_the_manual_s():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    evidence = (ROOT / "README.md").read_text().partition("## Evidence")[2].partition("\n## ")[0]
    figures = re.findall(r"\d+(?:[.,]\d+)+x?|\d+x", evidence)
    assert figures
    assert [figure for figure in figures if figure not in manual] == []


def test_every_public_op_has_a_row_in_the_coverage_table():
    (table,) = coverage_table.TABLE.findall(coverage_table.PAGE.read_text())
    assert sorted(re.findall(r"^\| `(\w+)` \|", table, re.MULTILINE)) == sorted(RECORDS)


def test_the_table_of_guards_is_current():
    (table,) = coverage_table.GUARDS.findall(coverage_table.PAGE.read_text())
    assert table == coverage_table.guard_table(), "run `python tests/coverage_table.py`"


@pytest.mark.skipif(paddle.__version__ != coverage_table.PADDLE, reason="it is for one version")
def test_the_coverage_table_is_current():
    defaults = {"PADDLE_SAFEOPS_KERNEL_TABLE": None}
    current = run(
        sys.executable, coverage_table.__file__, "--print", seconds=120, **defaults
    ).stdout
    (table,) = coverage_table.TABLE.findall(coverage_table.PAGE.read_text())
    assert table == current, "run `python tests/coverage_table.py`"
