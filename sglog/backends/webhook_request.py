"""Posting JSON to a URL that is a secret, so that no error and no log shows it."""

from __future__ import annotations

import base64
import http.client
import json
import os
import ssl
import urllib.error
import urllib.request
from urllib.parse import unquote, urlsplit

from sglog.backends.base import BusyError

_TIMEOUT_SECONDS = 8.0
_ABOUT_THE_MESSAGE = (400, 413, 415, 422)


def post(url: str, message: dict[str, object]) -> None:
    """Post with urllib, since requests puts the URL's path in its errors and its debug log.

    Raises ValueError if the message is refused, and OSError for any other failure.
    """
    parts, headers = urlsplit(url), {"Content-Type": "application/json", "User-Agent": "sglog"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    address = parts._replace(netloc=host).geturl()
    request = urllib.request.Request(address, json.dumps(message).encode(), headers)
    secure = [urllib.request.HTTPSHandler(context=_tls())] if parts.scheme == "https" else []
    opener = urllib.request.build_opener(_NoRedirects, *secure)
    try:
        opener.open(request, timeout=_TIMEOUT_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        kind = ValueError if error.code in _ABOUT_THE_MESSAGE else ConnectionError
        kind = BusyError if error.code == 429 else kind
        raise kind(f"the webhook answered with status {error.code}") from None
    except http.client.HTTPException as error:
        raise ConnectionError(f"the webhook's answer is broken: {type(error).__name__}") from None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and take the page that it finds for success."""

    def redirect_request(self, *arguments: object) -> None:
        return None


def _tls() -> ssl.SSLContext:
    """Trust the system's authorities, SSL_CERT_FILE, and those that requests would."""
    from requests.utils import DEFAULT_CA_BUNDLE_PATH

    context = ssl.create_default_context()
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if bundle and os.path.isdir(bundle):
        context.load_verify_locations(capath=bundle)
    else:
        context.load_verify_locations(bundle or DEFAULT_CA_BUNDLE_PATH)
    return context
