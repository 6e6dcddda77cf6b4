"""The errors of the MLflow backend, and MLflow's own errors in the form that the mirror reads."""

from __future__ import annotations

from sglog._util import LoggerError
from sglog.backends import urls
from sglog.backends.access import AccessError, RefusedError
from sglog.backends.base import BusyError, StartOver


class NoExperimentError(LoggerError):
    """The experiment was deleted, or there is none with that id."""


class TooLargeError(RefusedError):
    """The request is too large (HTTP 413). The server may take the same in smaller parts."""


def for_mirror(error: Exception, uri: str) -> Exception:
    """Return the error to raise in place of `error`, without the password of `uri`.

    It is never a ValueError, for which the mirror would drop the record.
    """
    if isinstance(error, StartOver | BusyError):
        return error
    code = getattr(error, "error_code", None)  # only MLflow's own errors have one
    if isinstance(error, AccessError) or code in ("UNAUTHENTICATED", "PERMISSION_DENIED"):
        return AccessError(urls.scrubbed(str(error), uri))
    if isinstance(error, LoggerError):
        return LoggerError(urls.scrubbed(str(error), uri))
    cause: BaseException = error
    if str(error).startswith("API request to"):  # in the words of MLflow, requests and urllib3
        while cause.__context__ is not None:
            cause = cause.__context__
    detail = urls.scrubbed(f"{type(cause).__name__}: {cause}", uri)
    return ConnectionError(f"{urls.public(uri)}: {detail}")
