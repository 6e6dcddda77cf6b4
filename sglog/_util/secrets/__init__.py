"""Finding secrets in configs, commands and text, and masking them before they are stored.

`masking` has the entry points. `names` judges a value by its name, and `spans` searches free text.
"""

from sglog._util.secrets import masking
from sglog._util.secrets.masking import (
    mask,
    mask_command,
    mask_console_line,
    mask_remembered,
    mask_tagged,
    mask_text,
    names_secret,
    remember,
)

__all__ = [
    "mask",
    "mask_command",
    "mask_console_line",
    "mask_remembered",
    "mask_tagged",
    "mask_text",
    "masking",
    "names_secret",
    "remember",
]
