"""Reading a config from a YAML or JSON file, without the surprises of YAML 1.1."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from sglog._util import describe_value

# YAML 1.1 wants a dot and a signed exponent, and would read `3e-4` as text.
_FLOAT = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$")
_ODD_SPACE = re.compile(r"[^\S\x00-\x7f]")


def read_config_file(
    path: str | os.PathLike[str], text_keys: Container[str] = ()
) -> dict[str, Any]:
    """Return the mapping in a YAML file, or in a JSON file if its name ends in ".json".

    The values of `text_keys`, which are in lower case, are kept as they were typed.

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is malformed, holds no mapping, or gives a key twice.
    """
    import yaml

    file = Path(path).expanduser()
    data = file.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = ""
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        if file.suffix.lower() == ".json":
            config = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            config = _parse_yaml(text, text_keys)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        cause = " ".join(str(error).replace(' in "<unicode string>",', " at").split())
        raise ValueError(f"{file} cannot be read: {cause}{_odd_space_hint(text)}") from None
    if not isinstance(config, dict):
        raise ValueError(
            f"{file}: expected settings such as 'logger: wandb', got {describe_value(config)}"
            + _odd_space_hint(text)
        )
    return config


def _odd_space_hint(text: str) -> str:
    """Point out a space that parsers take for a letter. Text pasted from a web page has those."""
    if (found := _ODD_SPACE.search(text)) is None:
        return ""
    line = text.count("\n", 0, found.start()) + 1
    return f". Line {line} has the character U+{ord(found[0]):04X}: type a plain space for it"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict. Raises ValueError if a key is there twice."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _parse_yaml(text: str, text_keys: Container[str]) -> Any:
    import yaml

    def keep_as_typed(node: yaml.Node) -> None:
        for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if isinstance(item, yaml.ScalarNode) and not item.tag.endswith(":null"):
                item.tag = "tag:yaml.org,2002:str"

    class Loader(yaml.SafeLoader):
        """Refuses a repeated key, and reads the values of `text_keys` as text."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            pairs = [(key.value, item) for key, item in node.value if isinstance(key.value, str)]
            for key, item in _without_repeats(pairs).items():
                if key.strip().lower() in text_keys:
                    keep_as_typed(item)
            return super().construct_mapping(node, deep)

    Loader.add_implicit_resolver("tag:yaml.org,2002:float", _FLOAT, list("-+0123456789"))
    return yaml.load(text, Loader)
