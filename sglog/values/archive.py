"""The .npz file in which a value's data is kept exactly, beside the files that show it.

Arrays are its .npy members. Anything else, such as class names, is a .json member: numpy's text
arrays would pad every item to the longest. Nothing is pickled.
"""

from __future__ import annotations

import io
import json
from collections.abc import Mapping
from typing import Any


def pack_archive(fields: Mapping[str, Any], compress: bool = False) -> bytes:
    """Return the file for some arrays and JSON values, by name. None is left out."""
    import zipfile

    import numpy as np

    def member(name: str) -> zipfile.ZipInfo:  # with no date, so that equal data gives equal files
        info = zipfile.ZipInfo(name)
        info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        return info

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                with archive.open(member(f"{name}.npy"), "w") as file:
                    np.save(file, value, allow_pickle=False)
            elif value is not None:
                archive.writestr(member(f"{name}.json"), json.dumps(value, allow_nan=False))
    return buffer.getvalue()


def unpack_archive(data: bytes) -> dict[str, Any]:
    """Return what `pack_archive` was given. Raises ValueError if the file is damaged."""
    import zipfile
    import zlib

    import numpy as np

    fields = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.namelist():
                name, _, suffix = member.rpartition(".")
                with archive.open(member) as file:
                    fields[name] = np.load(file) if suffix == "npy" else json.load(file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"the .npz file is damaged: {error}") from error
    return fields
