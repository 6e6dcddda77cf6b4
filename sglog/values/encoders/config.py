"""The config kind: converting a config to JSON, with its secrets masked."""

from __future__ import annotations

from typing import Any

from sglog._util import describe_value
from sglog._util.secrets import masking
from sglog.values.json_converter import JsonConverter, fields_of
from sglog.values.payload import Encoded

MAX_VALUES = 1_000_000


def config_payload(config: Any) -> Encoded:
    """Convert a config to a masked JSON object, on the calling thread.

    It takes the containers that `fields_of` knows, and objects with `to_dict()` or public
    attributes.
    """
    if fields_of(config) is None:
        # Trainers keep their parameters in classes of their own.
        if callable(getattr(config, "to_dict", None)):
            config = config.to_dict()
        elif hasattr(config, "__dict__") and not callable(config):
            config = {key: item for key, item in vars(config).items() if not key.startswith("_")}
    if fields_of(config) is None:
        raise TypeError(
            "expected a mapping, dataclass, Namespace, pydantic model or OmegaConf, "
            f"got {describe_value(config)}"
        )
    plain = JsonConverter(MAX_VALUES, masking.mask_attributes).convert(config)
    return Encoded("config", masking.mask(plain))
