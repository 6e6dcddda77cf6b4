"""What boto3's exceptions mean: an outage, bad credentials or a refusal."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import urllib3
from botocore import exceptions

_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    urllib3.exceptions.SSLError,  # boto3 passes it on from the middle of an answer
)
_TRANSIENT = ("RequestTimeout", "SlowDown", "Throttling", "TooManyRequests")
_BAD_CREDENTIALS = (
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidToken",
    "InvalidTokenId",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
)
# With status 400, these blame one attempt and not what was asked for.
_BAD_ATTEMPT = (
    "400",  # the answer to a HEAD has no code, and AWS gives this one for an expired token
    "BadDigest",
    "IncompleteBody",
    "InvalidPart",
    "XAmzContentChecksumMismatch",
    "XAmzContentSHA256Mismatch",
)


def code(error: BaseException) -> str:
    """Return S3's code for an error, such as "NoSuchKey", or "" if S3 has not answered."""
    if not isinstance(error, exceptions.ClientError):
        return ""
    return str(error.response.get("Error", {}).get("Code", ""))


def status(error: BaseException) -> int:
    """Return the HTTP status of an error, or 0 if S3 has not answered."""
    if not isinstance(error, exceptions.ClientError):
        return 0
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def is_missing(error: BaseException) -> bool:
    """Return whether an error says that there is no such object."""
    return code(error) in ("404", "NoSuchKey")


def is_outage(error: BaseException) -> bool:
    """Return whether the network or the server failed, so that the same call may work later."""
    if isinstance(error, _NETWORK_ERRORS):
        return True
    is_overloaded = status(error) in (408, 429) or code(error) in _TRANSIENT
    return is_overloaded or (status(error) >= 500 and status(error) != 501)


def is_refusal(error: BaseException) -> bool:
    """Return whether S3 knows who is asking, and will not do what was asked."""
    is_passing = code(error) in (*_TRANSIENT, *_BAD_CREDENTIALS, *_BAD_ATTEMPT)
    return status(error) in (400, 403, 405, 501) and not is_passing


@contextlib.contextmanager
def unless_refused() -> Iterator[None]:
    """Leave the block without an error if S3 refuses a call in it."""
    try:
        yield
    except exceptions.ClientError as error:
        if not is_refusal(error):
            raise
