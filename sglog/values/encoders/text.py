"""The text kind: checking logged text, and masking the secrets that sglog has seen before."""

from __future__ import annotations

from sglog._util import clean_text, describe_value
from sglog._util.secrets import mask_remembered
from sglog.values.payload import Encoded

MAX_TEXT_LENGTH = 2**24


def text_payload(text: object, markdown: bool = False) -> Encoded:
    """Return the payload for a string. `markdown` asks backends to render it as Markdown."""
    if not isinstance(text, str):
        raise TypeError(f"expected a str, got {describe_value(text)}")
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(
            f"expected at most {MAX_TEXT_LENGTH:,} characters, got {len(text):,}; use add_file"
        )
    meta = {"markdown": True} if markdown else {}
    return Encoded("text", mask_remembered(clean_text(text)), meta=meta)
