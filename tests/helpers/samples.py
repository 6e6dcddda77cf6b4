"""The manual's code samples. `test_docs.py` checks that some test asks for each one."""

import re

from paths import ROOT

PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}


def blocks(page, languages=("python", "yaml", "sh")):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", PAGES[page].read_text("utf-8"))
    return [code for language, code in found if language in languages]


def sample(page, words):
    """The one block of a page that has these words."""
    (code,) = [code for code in blocks(page) if words in code]
    return code


def execute(code, **names):
    """`names` are those that the sample takes for granted. Returns them with those it made."""
    exec(code, names)
    return names
