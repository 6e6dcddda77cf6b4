"""Makes requests to an MLflow tracking server, with one attempt a call.

MLflow's own client retries for minutes, which only environment variables can change, and it draws
from the global random state as it does. Here a failure comes back at once, and the mirror retries.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import requests
from mlflow.store.tracking.rest_store import RestStore
from mlflow.utils.credentials import get_default_host_creds
from mlflow.utils.proto_json_utils import parse_dict
from mlflow.utils.rest_utils import http_request, verify_rest_response

from sglog._util import json_number
from sglog.backends.access import AccessError, RefusedError
from sglog.backends.base import BusyError
from sglog.backends.mlflow.errors import TooLargeError

TIMEOUT_SECONDS = 30.0
_PROBE_SECONDS = 5.0
_API = "/api/2.0/mlflow"
_LOG_BATCH = f"{_API}/runs/log-batch"
_ENDPOINTS = {
    "CreateExperiment": ("POST", "experiments/create"),
    "CreateRun": ("POST", "runs/create"),
    "DeleteTag": ("POST", "runs/delete-tag"),
    "GetExperiment": ("GET", "experiments/get"),
    "GetExperimentByName": ("GET", "experiments/get-by-name"),
    "GetRun": ("GET", "runs/get"),
    "SearchRuns": ("POST", "runs/search"),
    "UpdateRun": ("POST", "runs/update"),
}


def send(
    url: str, method: str, path: str, timeout: float = TIMEOUT_SECONDS, **options: Any
) -> requests.Response:
    """Make a request with the credentials, certificates and headers of MLflow's own client.

    Raises AccessError for HTTP 401 and 403, and BusyError for 429. Any other answer is returned.
    """
    response: requests.Response = http_request(
        get_default_host_creds(url),
        path,
        method,
        max_retries=0,
        retry_codes=(),
        raise_on_status=False,
        timeout=timeout,
        **options,
    )
    if response.status_code in (401, 403):
        raise AccessError(
            f"MLflow refused access ({describe_response(response)}). Check "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN."
        )
    if response.status_code == 429:
        raise BusyError("MLflow is limiting the rate of requests")
    return response


def raise_if_refused(response: requests.Response) -> None:
    """Raise RefusedError if a request that writes was refused for good.

    The HTTP status decides, because a gateway's refusal has none of MLflow's error codes.
    """
    if refusal := {400: RefusedError, 413: TooLargeError}.get(response.status_code):
        raise refusal(describe_response(response))


def describe_response(response: requests.Response) -> str:
    """Return a response's status and the start of its text, for a message."""
    return f"HTTP {response.status_code} {' '.join(response.text.split())[:160]}".strip()


class MLflowServerApi(RestStore):
    """MLflow's store for a server, with the calls that sglog makes going through `send`."""

    def __init__(self, url: str) -> None:
        super().__init__(functools.partial(get_default_host_creds, url))
        self._url = url

    def probe(self) -> None:
        """Make a small request, which raises if the server is down or rejects the login."""
        self._request("POST", "experiments/search", {"max_results": 1}, _PROBE_SECONDS)

    def log_batch(
        self, run_id: str, metrics: Sequence[Any], params: Sequence[Any], tags: Sequence[Any]
    ) -> None:
        """Send a batch as JSON. The way through protobuf would hold the GIL far longer."""
        body = {
            "run_id": run_id,
            "metrics": [
                {
                    "key": metric.key,
                    "value": json_number(metric.value),
                    "timestamp": metric.timestamp,
                    "step": metric.step,
                }
                for metric in metrics
            ],
            "params": [{"key": param.key, "value": param.value} for param in params],
            "tags": [{"key": tag.key, "value": tag.value} for tag in tags],
        }
        response = send(self._url, "POST", _LOG_BATCH, json=body)
        raise_if_refused(response)
        verify_rest_response(response, _LOG_BATCH)

    def _call_endpoint(self, api: Any, json_body: str, **_: Any) -> Any:
        answer = api.Response()
        parse_dict(self._request(*_ENDPOINTS[api.__name__], json.loads(json_body)), answer)
        return answer

    def _request(self, method: str, name: str, body: Any, timeout: float = TIMEOUT_SECONDS) -> Any:
        path, place = f"{_API}/{name}", "params" if method == "GET" else "json"
        response = send(self._url, method, path, timeout, **{place: body})
        return verify_rest_response(response, path).json()
