"""Every use of the wandb client that its public API has no call for."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import inspect
import json
import os
from collections.abc import Callable
from typing import Any

import orjson
import wandb
from wandb.proto import wandb_internal_pb2, wandb_server_pb2
from wandb.sdk import wandb_run, wandb_setup
from wandb.sdk.data_types import utils
from wandb.sdk.lib import wbauth

Run = Any  # wandb.Run, whose annotations differ from version to version
_pb: Any = wandb_internal_pb2
_server_pb: Any = wandb_server_pb2


def api_key(settings: Any) -> str | None:
    """The key that `wandb.init` would use, found without ever prompting for one."""
    host = settings.base_url
    known = (wbauth.session_credentials(host=host), wbauth.read_netrc_auth(host=host))
    session, netrc = (getattr(auth, "api_key", None) for auth in known)
    return session or os.environ.get("WANDB_API_KEY") or netrc or settings.api_key or None


def _interface(run: Run) -> Any:
    return getattr(run, "_interface", None) or run._backend.interface  # the latter in 0.25


def is_finished(run: Run) -> bool:
    return getattr(run, "_is_finished", False) is True


def before_finish(run: Run, callback: Callable[[], None]) -> None:
    run._teardown_hooks.append(wandb_run.TeardownHook(callback, wandb_run.TeardownStage.EARLY))


def define_metric(run: Run, key: str, axis: str) -> None:
    if "*" in key:  # the public call reads it as a pattern
        metric = _pb.MetricRecord(name=key, step_metric=axis)
        _interface(run)._publish_metric(metric)
    else:
        # With step_sync, a row that lacks the axis is given 0 after a resume.
        run.define_metric(key, step_metric=axis, step_sync=False)


def log_rows(run: Run, rows: collections.deque[dict[str, Any]]) -> None:
    """`run.log` for rows of plain JSON, at a third of the cost: it switches threads for each.

    Takes each row out as it is handed over, so those that are left can be tried again.
    """
    try:
        interface = _interface(run)
        run_in_loop, publish = interface._asyncer.run, interface._client.publish
        requests = [_row_request(interface, row) for row in rows]
        counter = "_local_step" if hasattr(run, "_local_step") else "_step"  # the latter in 0.25
        setattr(run, counter, getattr(run, counter) + len(rows))
    except (AttributeError, TypeError):  # a client that is built differently
        while rows:
            run.log(rows[0])
            rows.popleft()
        return

    async def publish_all() -> None:
        for request in requests:
            if is_finished(run):  # the service would drop the row without a word
                raise ConnectionError("the run was finished while rows were being sent")
            await publish(request)
            rows.popleft()

    run_in_loop(publish_all)


def _row_request(interface: Any, row: dict[str, Any]) -> Any:
    history = _pb.PartialHistoryRequest()
    for key, value in row.items():
        text = orjson.dumps(value)  # null for NaN and the infinities, which W&B takes by name
        history.item.add(key=key, value_json=json.dumps(value) if text == b"null" else text)
    record = interface._make_request(partial_history=history)
    interface._assign(record)
    return _server_pb.ServerRequest(record_publish=record)


def publish_file(run: Run, name: str) -> None:
    """Upload a file that lies in `run.dir`, without reading its name as a pattern."""
    if "glob" in inspect.signature(run.save).parameters:
        run.save(os.path.join(run.dir, name), base_path=run.dir, policy="now", glob=False)
    else:
        run._publish_file(name)


def log_table_artifact(run: Run, table: Any, name: str) -> None:
    """What `run.log` does for a table, but it would use the tag as a path."""
    utils._log_table_artifact(table, name, run)


def upload_state(run: Run) -> tuple[int, list[str]]:
    """The bytes that the client has uploaded, and what it is working on."""
    state = _interface(run).deliver_poll_exit().wait_or(timeout=5).response.poll_exit_response
    return state.pusher_stats.uploaded_bytes, [
        task.desc for task in state.operation_stats.operations
    ]


def listen_through_teardown() -> None:
    """Keep the client's exit hook from hanging.

    It tells its service to end, closes the socket, and waits. If a late reply then meets the
    closed socket, the service drops the order unread. So close only our half at first.
    """
    connection: Any = wandb_setup.singleton()._connection
    try:
        client, writer, service = (
            connection._client,
            connection._client._writer,
            connection._proc._process,
        )
    except AttributeError:  # there is no service yet, or it is another process's to end
        return

    async def close() -> None:
        with contextlib.suppress(OSError):
            writer.write_eof()
        while service.poll() is None:
            await asyncio.sleep(0.005)
        await type(client).close(client)

    client.close = close


def skip_teardown_at_exit() -> None:
    """The client's exit hook waits without end for a run that cannot finish."""
    if cleanup := getattr(wandb.setup()._connection, "_cleanup", None):
        cleanup()
