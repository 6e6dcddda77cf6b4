"""How sglog's own requests reach the W&B server.

They go through the client's service where it offers that (`internals.transport`). Older clients
do not, so this module can also send them itself, with the same login, proxy and certificates.
"""

from __future__ import annotations

import abc
import ssl
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import requests
from requests.adapters import HTTPAdapter

from sglog.storage import FrozenFile

STALL_SECONDS = 30.0
_JWT_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"


class StatusError(ConnectionError):
    """The server answered with an HTTP error."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text if str(status) in text else f"HTTP {status}: {text}")
        self.status = status


class ServiceDiedError(ConnectionError):
    """The client's service process, which does all of its sending, is gone."""


class Transport(abc.ABC):
    """A way to reach the server. Each call raises OSError unless it gets a good answer."""

    @abc.abstractmethod
    def query(self, text: str, variables: Mapping[str, Any], timeout: float) -> Any:
        """Make a GraphQL request, and return the data of its answer."""

    @abc.abstractmethod
    def download(self, url: str, target: Path) -> None:
        """Fetch a file. It may block for as long as the server does."""

    @abc.abstractmethod
    def upload(self, url: str, headers: Mapping[str, str], path: Path, timeout: float) -> None:
        """Send a file in one PUT, as long as it is now."""

    def needs_upload_notice(self) -> bool:
        """Return whether the server shows an uploaded file only once it is told of it."""
        return False


class _SystemTrust(HTTPAdapter):
    """Also trusts the system's store and SSL_CERT_FILE, as the client's service does."""

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, ssl_context=ssl.create_default_context(), **kwargs)

    def proxy_manager_for(self, proxy: str, **kwargs: Any) -> Any:
        return super().proxy_manager_for(proxy, ssl_context=ssl.create_default_context(), **kwargs)


class HttpTransport(Transport):
    """Makes the requests itself, as the client's public settings say."""

    def __init__(self, settings: Any) -> None:
        self._settings = settings
        self._token, self._token_expiry = "", 0.0

    def query(self, text: str, variables: Mapping[str, Any], timeout: float) -> Any:
        url, body = f"{self._settings.base_url}/graphql", {"query": text, "variables": variables}
        answer = self._send("POST", url, timeout, json=body).json()
        if answer.get("errors"):
            raise ConnectionError(str(answer["errors"])[:200])
        return answer.get("data")

    def download(self, url: str, target: Path) -> None:
        with self._send("GET", url, STALL_SECONDS, stream=True) as got, target.open("wb") as file:
            file.writelines(got.iter_content(2**20))

    def upload(self, url: str, headers: Mapping[str, str], path: Path, timeout: float) -> None:
        with FrozenFile(path, may_grow=True) as file:
            self._send("PUT", url, STALL_SECONDS, headers, data=file)

    def _send(
        self, method: str, url: str, timeout: float, headers: Mapping[str, str] = {}, **more: Any
    ) -> requests.Response:
        settings, session = self._settings, requests.Session()
        if not settings.insecure_disable_ssl:
            session.mount("https://", _SystemTrust())
        if url.startswith(f"{settings.base_url}/"):  # else it is a bucket, and the URL is signed
            headers = {**(settings.x_extra_http_headers or {}), **headers}
            more.setdefault("auth", self._sign)
        proxies = {"http": settings.http_proxy, "https": settings.https_proxy}
        response = session.request(
            method,
            url,
            headers=headers,
            timeout=timeout,
            proxies={scheme: proxy for scheme, proxy in proxies.items() if proxy},
            verify=not settings.insecure_disable_ssl,
            **more,
        )
        if not response.ok:
            raise StatusError(response.status_code, response.text[:200])
        return response

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._settings.identity_token_file:
            request.headers["Authorization"] = f"Bearer {self._access_token()}"
        else:
            request.prepare_auth(("api", self._settings.api_key))
        return request

    def _access_token(self) -> str:
        if time.monotonic() >= self._token_expiry:
            identity = Path(self._settings.identity_token_file).read_text().strip()
            url = f"{self._settings.base_url}/oidc/token"
            form = {"grant_type": _JWT_GRANT, "assertion": identity}
            answer = self._send("POST", url, STALL_SECONDS, data=form, auth=lambda r: r).json()
            self._token = answer["access_token"]
            self._token_expiry = time.monotonic() + float(answer["expires_in"]) / 2
        return self._token
