"""The text kind: checking logged text, and masking the secrets that sglog has seen before."""

from __future__ import annotations

import re
from typing import Any

from sglog._util import clean_text, describe_value
from sglog._util.secrets import mask_remembered
from sglog.values.foreign import wandb_type
from sglog.values.payload import Encoded
from sglog.values.plain import to_text

MAX_TEXT_LENGTH = 2**24
# What `wandb.Html` adds to a page. The W&B backend has it added again.
_WANDB_HEAD = re.compile(r'<base target="_blank"><link rel="stylesheet"[^>]*/normalize\.css" />')


def text_payload(value: Any, markdown: bool = False) -> Encoded:
    """Return the payload for a string. `markdown` asks backends to render it as Markdown.

    Only a `wandb.Html` is marked as a page. Markup in any other text is never interpreted.
    """
    meta = {"markdown": True} if markdown else {}
    text = to_text(value)
    if text is None and wandb_type(value) == "Html":
        text, meta = _WANDB_HEAD.sub("", value.html, count=1), {"html": True}
    if text is None:
        raise TypeError(f"expected a str, got {describe_value(value)}")
    if len(text) > MAX_TEXT_LENGTH:
        raise ValueError(
            f"expected at most {MAX_TEXT_LENGTH:,} characters, got {len(text):,}; use add_file"
        )
    return Encoded("text", mask_remembered(clean_text(text)), meta=meta)
