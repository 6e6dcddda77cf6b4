"""The manual's links, its list of names, and that some test runs each of its samples."""

import ast
import re

import pytest
from paths import ROOT
from samples import PAGES, blocks, sample

import sglog


def test_some_test_runs_each_sample():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    asked = re.findall(r'\bsample\(\s*("[\w-]+\.md", "[^"]+")', sources)
    used = {sample(*ast.literal_eval(arguments)) for arguments in asked}
    assert {code for page in PAGES for code in blocks(page, ("python", "yaml"))} <= used


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles], target


def test_the_api_page_lists_the_public_names():
    table = PAGES["api.md"].read_text("utf-8").split("\n## ")[0]
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    assert sorted(listed) == sorted(set(sglog.__all__) - {"__version__"})
