"""The manual's links, its list of names, and that some test runs each of its samples."""

import ast
import importlib
import re

import pytest
from paths import ROOT
from samples import PAGES, blocks, sample

import sglog
from sglog.format import KINDS
from sglog.writer.tensorboard.summaries import RENDERERS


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


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\((?:docs/)?([\w-]+\.md)", PAGES["README.md"].read_text("utf-8"))
    assert set(linked) == set(PAGES) - {"README.md"}


def test_the_table_of_kinds_marks_the_fallbacks():
    lines = re.findall(r"(?m)^\| (.*) \|$", PAGES["kinds.md"].read_text("utf-8"))
    header, *rows = [line.split(" | ") for line in lines]
    native = {"TensorBoard": {*RENDERERS, "summary"}}  # the event file draws a summary itself
    for title in header[2:]:
        service = {"W&B": "wandb"}.get(title, title.lower())
        native[title] = importlib.import_module(f"sglog.backends.{service}.kinds").KIND_TABLE
    listed = set()
    for label, *cells in rows:
        for kind in KINDS.keys() & re.findall(r"`(\w+)`", label):
            listed.add(kind)
            marked = [cell.startswith("*") for cell in cells]
            assert marked == [kind not in native[title] for title in header[1:]], kind
    assert listed == KINDS.keys() - {"removal", "tensorboard"}


def test_the_api_page_lists_the_public_names():
    table = PAGES["api.md"].read_text("utf-8").split("\n## ")[0]
    listed = re.findall(r"`(\w+)", "".join(re.findall(r"(?m)^\|[^|]*", table)))
    assert sorted(listed) == sorted(set(sglog.__all__) - {"__version__"})
