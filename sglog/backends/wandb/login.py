"""Finds the login that `wandb.init` would use, without a prompt or a request."""

from __future__ import annotations

import netrc
import os
from typing import Any
from urllib.parse import urlsplit

import wandb

from sglog._util import LoggerError, describe_error
from sglog.backends.wandb import internals


def apply_login(settings: Any, given_key: str | None) -> bool:
    """Put the key or the identity token into the client's `settings`. False if there is none."""
    if given_key:
        settings.api_key, settings.identity_token_file = given_key, None
        return True
    try:
        found: bool | None = internals.apply_login(settings)
    except wandb.errors.AuthenticationError as error:  # such as a key that is cut short
        raise LoggerError(f"W&B cannot use the login: {describe_error(error)}") from None
    if found is not None:
        return found
    # The settings hold what the variables and an earlier `wandb.login()` have said.
    is_same_server = wandb.setup().settings.base_url == settings.base_url
    key = os.environ.get("WANDB_API_KEY")
    if is_same_server and settings.api_key:
        key = settings.api_key
    token_file = os.environ.get("WANDB_IDENTITY_TOKEN_FILE")
    settings.identity_token_file = None if key else token_file
    settings.api_key = key or (None if token_file else _key_in_netrc(settings.base_url))
    return bool(settings.api_key or settings.identity_token_file)


def _key_in_netrc(url: str) -> str | None:
    named = os.environ.get("NETRC")
    for path in [named] if named else ["~/.netrc", "~/_netrc"]:
        try:
            entry = netrc.netrc(os.path.expanduser(path)).authenticators(urlsplit(url).netloc)
        except (OSError, netrc.NetrcParseError):
            continue
        return entry[2] if entry else None
    return None
