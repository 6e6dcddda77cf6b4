"""How a logger shows itself in a notebook or in IPython: its folder, and where to look at the run.

`repr` stays short and constant, because it ends up in configs that hold the logger.
"""

from __future__ import annotations

import html

from sglog._util.secrets import mask_text
from sglog.session import SessionRef

_LEFT = 'style="text-align: left"'


def mime_bundle(class_name: str, ref: SessionRef) -> dict[str, str]:
    """Describe a logger as plain text and as HTML. It neither opens a run nor asks a server."""
    name, rows = ref.options["experiment_name"], _rows(ref)
    lines = [f"{class_name} {name!r}", *(f"  {key}: {_printable(text)}" for key, text in rows)]
    table = "".join(
        f"<tr><th {_LEFT}>{html.escape(key)}</th><td {_LEFT}>{_cell(text)}</td></tr>"
        for key, text in rows
    )
    page = f"<div><b>{html.escape(class_name)}</b> {_code(name)}<table>{table}</table></div>"
    return {"text/plain": "\n".join(lines), "text/html": page}


def _rows(ref: SessionRef) -> list[tuple[str, str]]:
    rows = [("folder", str(ref.folder))]
    if (storage := ref.options["storage_location"]) != "local":
        rows.append(("storage", mask_text(storage)))
    if (primary := ref.primary()) is not None:
        rows += [(name, mask_text(url)) for name, url in primary.links().items()]
        rows.append(("status", primary.status))
    return rows


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _cell(text: str) -> str:
    if not text.startswith(("http://", "https://")):
        return _code(text)
    return f'<a href="{html.escape(text)}" target="_blank" rel="noopener">{_code(text)}</a>'


def _code(text: str) -> str:
    """Escape text. MathJax leaves a <code> alone, and would elsewhere typeset what is in "$"."""
    return f"<code>{html.escape(text)}</code>"
