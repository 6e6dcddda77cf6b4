"""Reading a logger's config from YAML or JSON."""

from __future__ import annotations

import codecs
import json
import os
from pathlib import Path
from typing import Any

from sglog._util import describe_value

# YAML would read the name `1.10` as 1.1, `007` as 7, `no` as False and `2024-05-01` as a date.
_TEXT_OPTIONS = {
    *("project_name", "experiment_name", "storage_location", "checkpoints_dir_path", "best_metric"),
    *("entity", "wandb_id", "id", "name", "group", "job_type", "notes", "tags", "mlflow_id"),
}


def load_config(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read a logger's config from a file, for `create_logger`.

    Args:
        path: A YAML file, or a JSON file if its name ends in ".json".

    Returns:
        The file's mapping. Names are kept as typed, so `experiment_name: 1.10` is "1.10".

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is malformed, holds no mapping, or gives a key twice.
    """
    import yaml

    file = Path(path).expanduser()
    data = file.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
        is_json = file.suffix.lower() == ".json"
        config = (
            json.loads(text, object_pairs_hook=_without_repeats) if is_json else _parse_yaml(text)
        )
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise ValueError(f"{file} cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise ValueError(
            f"{file}: expected settings such as 'logger: wandb', got {describe_value(config)}"
        )
    return config


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as a dict. Raises ValueError if a key is there twice."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _parse_yaml(text: str) -> Any:
    import yaml

    def keep_as_typed(node: yaml.Node) -> None:
        for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if isinstance(item, yaml.ScalarNode) and not item.tag.endswith(":null"):
                item.tag = "tag:yaml.org,2002:str"

    class Loader(yaml.SafeLoader):
        """Refuses a repeated key, and reads the values of `_TEXT_OPTIONS` as text."""

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
            pairs = [(key.value, item) for key, item in node.value if isinstance(key.value, str)]
            for key, item in _without_repeats(pairs).items():
                if key.strip().lower() in _TEXT_OPTIONS:
                    keep_as_typed(item)
            return super().construct_mapping(node, deep)

    return yaml.load(text, Loader)
