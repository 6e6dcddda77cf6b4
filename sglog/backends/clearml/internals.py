"""All use of ClearML's client. Only a helper process imports this: the client patches argparse.

It takes the client's session and storage drivers, and so its login, proxy and certificates. It
never makes a `clearml.Task`, which would patch `os.fork` and ask clear.ml for updates.
"""

from __future__ import annotations

import contextlib
import functools
import io
import json
import logging
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clearml.backend_api.session import Session, defs
from clearml.backend_api.session.session import LoginError
from clearml.backend_interface.base import InterfaceBase
from clearml.config import DEV_DEFAULT_OUTPUT_URI, config, config_obj, get_offline_dir
from clearml.storage.helper import StorageHelper

from sglog._util import LoggerError, atomic
from sglog.backends.access import AccessError, RefusedError
from sglog.backends.base import BusyError
from sglog.backends.client_process import report_progress
from sglog.format import layout
from sglog.storage import FrozenFile

_ERRORS = {400: RefusedError, 413: RefusedError, 401: AccessError, 403: AccessError, 429: BusyError}
_NO_LOGIN = (
    "ClearML has no credentials here. Run `clearml-init`, or set CLEARML_API_HOST, "
    "CLEARML_API_ACCESS_KEY and CLEARML_API_SECRET_KEY. A training job can also go without, with "
    "CLEARML_OFFLINE_MODE=1"
)


class _Session(Session):
    """A session that gives up soon: the mirror retries, and tells the user."""

    _retry_codes = ()
    _session_timeout = (10.0, 60.0)


class _NoRetries(logging.Logger):
    """The client repeats a request for ever after a 503 or a bad certificate, and only warns."""

    def handle(self, record: logging.LogRecord) -> None:
        if "retrying" in (message := record.getMessage()).lower():
            raise ConnectionError(re.sub(r"(?i),? retrying\.*", "", message))


def offline_folder() -> Path | None:
    """Return where the client keeps its offline sessions, if it is set to work offline."""
    return Path(get_offline_dir()).absolute() if defs.ENV_OFFLINE_MODE.get() else None


def log_in() -> None:
    """Ask for a new token. Raises LoggerError if there is no login, or it is rejected."""
    _session.cache_clear()
    with _login_errors():
        _session()


@functools.cache
def _session() -> Any:
    api = config_obj.get("api")
    # The file server's driver reads only the variable, and would not trust the CA in clearml.conf.
    defs.ENV_HOST_VERIFY_CERT.set(defs.ENV_HOST_VERIFY_CERT.get(default=api["verify_certificate"]))
    session = _Session(logger=_NoRetries("clearml"), http_retries_config={"total": 0})
    InterfaceBase._set_default_session(session)  # the file server gets its token
    return session


@contextlib.contextmanager
def _login_errors() -> Iterator[None]:
    try:
        yield
    except defs.MissingConfigError:
        raise LoggerError(_NO_LOGIN) from None
    except LoginError as error:
        is_rejected = re.search(r"\(error 40[13] ", str(error))
        raise (AccessError if is_rejected else ConnectionError)(f"ClearML: {error}") from None


def request(endpoint: str, body: dict[str, Any] | list[dict[str, Any]]) -> Any:
    """Send a request such as "tasks.edit", or a batch of them, and return the answer's data."""
    lines = "\n".join(map(json.dumps, body if isinstance(body, list) else [body]))
    headers = {"Content-Type": f"application/json{'-lines' * isinstance(body, list)}"}
    with _login_errors():
        answer = _session().send_request(*endpoint.split("."), headers=headers, data=lines)
    if answer.ok:
        return answer.json()["data"]
    reason = answer.reason
    with contextlib.suppress(ValueError, LookupError, TypeError):  # a gateway's page
        reason = answer.json()["meta"]["result_msg"]
    message = f"ClearML answered {endpoint} with {answer.status_code}: {reason}"
    raise _ERRORS.get(answer.status_code, ConnectionError)(message)


def web_server() -> str | None:
    """Return the URL of the web app, or None if it is not set and the client cannot guess it."""
    with contextlib.suppress(ValueError):
        return str(Session.get_app_server_host())
    return None


def file_servers() -> tuple[str, str | None]:
    """Return the file server's URL, and the place that the user has set for artifacts."""
    output = DEV_DEFAULT_OUTPUT_URI.get() or config.get("development.default_output_uri", None)
    return Session.get_files_server_host(), output if isinstance(output, str) else None


def upload(source: Path | bytes, url: str) -> tuple[str, int]:
    """Store a file as it is now, or bytes. Returns its address and its size."""
    file: Any = (
        io.BytesIO(source)
        if isinstance(source, bytes)
        else FrozenFile(source, layout.grows(source.name), report_progress)
    )
    with file, _login_errors():
        file.len = file.seek(0, io.SEEK_END)  # where the client's encoder looks for it
        file.seek(0)
        if path := _local_path(url):  # the client's driver would write over the last good copy
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic.replacing(path) as copy:
                shutil.copyfileobj(file, copy)
            return url, file.len
        try:
            return _storage(url).upload_from_stream(file, url), file.len
        except ValueError as error:
            raise (RefusedError if "(413)" in str(error) else ConnectionError)(str(error)) from None


def download(url: str, target: Path) -> None:
    """Fetch a file. Raises ConnectionError if it does not arrive whole."""
    if path := _local_path(url):
        shutil.copyfile(path, target)
        return
    with _login_errors(), target.open("wb") as file:
        if (chunks := _storage(url).download_as_stream(url, 2**20)) is None:
            raise ConnectionError(f"ClearML's client could not fetch {url}")
        file.writelines([chunks] if isinstance(chunks, bytes) else chunks)


def _local_path(url: str) -> Path | None:
    return None if "://" in (path := url.removeprefix("file://")) else Path(path).expanduser()


def _storage(url: str) -> Any:
    _session()
    if (storage := StorageHelper.get(url, retries=1)) is None:
        raise ConnectionError(f"ClearML's client has no driver or no credentials for {url}")
    return storage
