"""Every use of the wandb client that its public API has no call for.

A new client may lack any of these. Each then falls back to the nearest public way, with one
warning that says what this costs. So private modules are imported where they are used.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import glob
import importlib
import inspect
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import orjson
import wandb

from sglog._util import describe_error, log
from sglog.backends.wandb.transport import HttpTransport, ServiceDiedError, StatusError, Transport

ClientRun = Any  # wandb.Run, whose annotations differ from version to version
LogEvent = Literal["sending", "sending rows", "sent", "stream failed", "upload failed", ""]

_P = ParamSpec("_P")
_R = TypeVar("_R")
_VERSION = tuple(map(int, re.findall(r"\d+", wandb.__version__)[:2]))
_lacking: set[str] = set()


def warn_missing_internal(what: str, cost: str, error: Exception) -> None:
    """Warn once that this client has no `what`, and of the `cost` of doing without it."""
    if what not in _lacking:
        _lacking.add(what)
        message = "sglog: wandb %s is not built as expected (%s), so %s."
        log.warning(message, wandb.__version__, describe_error(error), cost)


def _or_else(
    public: Callable[..., Any], cost: str, since: tuple[int, int] = (0, 0)
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Call `public` instead if the client lacks what the function uses, or is older than it."""

    def decorate(private: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(private)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            if since <= _VERSION and private.__name__ not in _lacking:
                try:
                    return private(*args, **kwargs)
                except (AttributeError, ImportError, TypeError) as error:
                    warn_missing_internal(private.__name__, cost, error)
            result: _R = public(*args, **kwargs)
            return result

        return call

    return decorate


def _nothing(*arguments: object) -> None:
    return None


def _proto(name: str) -> Any:
    return importlib.import_module(f"wandb.proto.wandb_{name}_pb2")


def _interface(run: ClientRun) -> Any:
    has_own = "_interface" in vars(run)  # 0.25 keeps it in the backend
    return run._interface if has_own else run._backend.interface


# Logins and requests


@_or_else(_nothing, "it looks for the login in the variables and in netrc", since=(0, 31))
def apply_login(settings: Any) -> bool | None:
    """Put the login that `wandb.init` would use into `settings`. False if there is none."""
    from wandb.sdk.lib.wbauth import authenticate_session, set_auth_settings

    host = settings.base_url
    auth = authenticate_session(host=host, source="sglog", prompt=False, update_session=False)
    set_auth_settings(settings, auth)
    return auth is not None


class _ServiceTransport(Transport):
    """Requests through the client's service, which knows the login, proxy and certificates."""

    def __init__(self, settings: Any) -> None:
        from wandb.apis.public.service_api import ServiceApi
        from wandb.sdk.lib.service.service_connection import WandbApiFailedError

        settings = settings.model_copy()
        for client in ("graphql", "file_transfer"):  # the least that it takes: 0 is the default
            for name in ("max", "wait_min_seconds", "wait_max_seconds"):
                setattr(settings, f"x_{client}_retry_{name}", 1)
        api: Any = ServiceApi(settings)
        # Looked up now, so that a client that lacks one is noticed before any request.
        self._execute, self._send = api.execute_graphql, api.send_api_request
        feature = _proto("internal").MARK_RUN_FILES_UPLOADED
        self._needs_upload_notice = functools.partial(api.feature_enabled, feature)
        self._request = _proto("api").ApiRequest
        self._failure: Any = WandbApiFailedError
        _ = self._request().download_file_request, self._request().upload_file_request

    def query(self, text: str, variables: Mapping[str, Any], timeout: float) -> Any:
        with self._plain_errors():
            return self._execute(text, variables, timeout)

    def download(self, url: str, target: Path) -> None:
        with self._plain_errors():
            self._send(self._request(download_file_request={"url": url, "path": str(target)}))

    def upload(self, url: str, headers: Mapping[str, str], path: Path, timeout: float) -> None:
        upload = {"url": url, "path": str(path), "headers": headers}
        with self._plain_errors():
            self._send(self._request(upload_file_request=upload), timeout)

    def needs_upload_notice(self) -> bool:
        with self._plain_errors():
            return bool(self._needs_upload_notice())

    @contextlib.contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self._failure as error:
            text = str(error)
            if "service process is not running" in text:
                raise ServiceDiedError(text) from None
            if "did not respond in time" in text:
                raise TimeoutError("there was no answer in time") from None
            # After a retry or a token exchange, only the text has the status.
            in_text = re.search(r"(?:HTTP|status:?|access token:) ([45]\d\d)\b", text)
            status = (error.response and error.response.http_status) or (in_text and in_text[1])
            text = text.rpartition("while retrying: ")[2]
            raise (StatusError(int(status), text) if status else ConnectionError(text)) from None
        except Exception as error:  # sockets, mailboxes and the event loop each have their own
            raise ServiceDiedError(describe_error(error)) from error


@_or_else(HttpTransport, "its own requests do not go through the client", since=(0, 31))
def transport(settings: Any) -> Transport:
    """Return the way by which sglog's own requests reach the server that `settings` name."""
    return _ServiceTransport(settings)


# The life of a run


def _refuses_calls(run: ClientRun) -> bool:
    try:
        run.status()
    except wandb.errors.UsageError:
        return True
    return False


@_or_else(_refuses_calls, "it asks the client's service whether a run is finished")
def is_finished(run: ClientRun) -> bool:
    """Return whether the client run has been finished."""
    return run._is_finished is True


@_or_else(lambda: wandb.run, "it may miss a run that is open beside wandb.run")
def latest_open_run() -> ClientRun:
    """Return the newest client run of this process that is still open, or None."""
    return wandb.setup().most_recent_active_run


def _wrap_finish(run: ClientRun, callback: Callable[[], None]) -> None:
    def finish(*args: Any, **kwargs: Any) -> None:
        callback()
        type(run).finish(run, *args, **kwargs)

    run.finish = finish


@_or_else(_wrap_finish, "the end of a `with wandb.init()` block does not wait for the logger")
def before_finish(run: ClientRun, callback: Callable[[], None]) -> None:
    """Have the run call `callback` first when it is finished."""
    from wandb.sdk.wandb_run import TeardownHook, TeardownStage

    run._teardown_hooks.append(TeardownHook(callback, TeardownStage.EARLY))


@_or_else(_nothing, "a run that failed to start cannot be started again in this process")
def release_id(run_id: str) -> None:
    """Free the id of a run that failed to start, which the service keeps as "in use"."""
    from wandb.sdk.interface.interface_sock import InterfaceSock

    service = wandb.setup().ensure_service()
    # Older services close a run only after its exit record, and serve nothing else until then.
    InterfaceSock(service._asyncer, service._client, stream_id=run_id).deliver_exit(1)
    service.inform_finish(run_id=run_id)


@_or_else(_nothing, "console lines can reach W&B twice after its service has died")
def stop_console(run: ClientRun) -> None:
    """Stop capturing the console, which `finish` does not get to if the service has died."""
    run._console_stop()


@_or_else(lambda run: (0, []), "a long upload at close can look stuck")
def upload_state(run: ClientRun) -> tuple[int, list[str]]:
    """Return the bytes that the client has uploaded, and what it is working on."""
    if (interface := _interface(run)) is None:  # the run is disabled
        return 0, []
    state = interface.deliver_poll_exit().wait_or(timeout=5).response.poll_exit_response
    tasks = [task.desc for task in state.operation_stats.operations]
    return state.pusher_stats.uploaded_bytes, tasks


@_or_else(_nothing, "the client's exit hook can hang, though rarely")
def listen_through_teardown() -> None:
    """Keep the client's exit hook from hanging.

    It tells its service to end, closes the socket, and waits. If a late reply then meets the
    closed socket, the service drops the order unread. So close only our half at first.
    """
    connection: Any = wandb.setup()._connection
    if connection is None or connection._proc is None:  # no service yet, or another process's
        return
    client, service = connection._client, connection._proc._process
    writer, close_fully = client._writer, type(client).close

    async def close() -> None:
        with contextlib.suppress(OSError):
            writer.write_eof()
        while service.poll() is None:
            await asyncio.sleep(0.005)
        await close_fully(client)

    client.close = close


def teardown() -> None:
    """Call `wandb.teardown()` in such a way that pictures can still be logged afterwards."""
    try:
        wandb.teardown()
    finally:
        if (0, 27) <= _VERSION < (0, 30):  # these keep asking the old service about each picture
            vars(wandb)["ensure_configured"]()


@_or_else(_nothing, "the process waits at its exit until W&B answers")
def skip_teardown_at_exit() -> None:
    """Remove the client's exit hook, which waits without end for a run that cannot finish."""
    connection: Any = wandb.setup()._connection
    if connection is not None and connection._cleanup is not None:
        connection._cleanup()


def log_event(line: str) -> LogEvent:
    """Return what a line of the service's log reports. The client has no call for this."""
    if '"filestream: sending request"' in line:  # 0.25 logs failures only
        return "sending rows" if '"history_lines"' in line else "sending"
    if '"filestream: request sent","status":"2' in line:
        return "sent"
    if '"filestream: fatal error' in line:
        return "stream failed"
    is_upload = re.search(r"DefaultUploadTask\{|CreateRunFiles returned|upload changes", line)
    return "upload failed" if is_upload and '"level":"ERROR' in line else ""


def oversized_upload(line: str) -> str | None:
    """Return the run file that this line of the log says was refused for its size, if any."""
    task = re.search(r", Name: (.*), Url: ", json.loads(line).get("task", ""))
    return task[1] if task and re.search(r"EntityTooLarge|status: 413", line) else None


# Secrets


@_or_else(_nothing, "a run whose command line holds a secret gets no metadata")
def replace_arguments(arguments: list[str]) -> Callable[[], None] | None:
    """Have new runs report these in place of `sys.argv[1:]`. Returns what undoes that."""
    settings: Any = wandb.Settings
    original = vars(settings).get("_args")
    if not isinstance(settings._args, property):
        raise TypeError("Settings._args is not a property")
    type.__setattr__(settings, "_args", property(lambda self: arguments))
    return lambda: type.__setattr__(settings, "_args", original)


@_or_else(_nothing, "secrets that are printed reach W&B's copy of the console")
def filter_console(run: ClientRun, change: Callable[[str], str]) -> None:
    """Pass each piece of console output through `change` on its way to the server."""
    send = run._console_raw_callback
    run._console_raw_callback = lambda name, text: send(name, change(text))


@_or_else(_nothing, "secrets that are put into wandb.config reach W&B")
def filter_config(run: ClientRun, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """Pass each update of `run.config` through `change` on its way to the server."""
    send = run.config._callback

    def changed(key: str = "", val: Any = None, data: dict[str, Any] | None = None) -> None:
        send(data=change({key: val} if data is None else data))

    run.config._set_callback(changed)


# Metric definitions


@_or_else(_nothing, "definitions made before a run is joined are asked of the server", (0, 32))
def metric_table(run: ClientRun) -> list[Any] | None:
    """Return the run's metric definitions so far, as its config holds them."""
    interface = _interface(run)
    interface.deliver_network_status().wait_or(timeout=10)  # answered behind the definitions
    attached = interface.deliver_attach(run.id).wait_or(timeout=10).response.attach_response
    config = {item.key: item.value_json for item in attached.run.config.update}
    return list(json.loads(config.get("_wandb", "{}")).get("value", {}).get("m", ()))


@_or_else(lambda run, table: False, "many metrics take long to define", since=(0, 32))
def replace_metric_table(run: ClientRun, table: list[Any]) -> bool:
    """Set all definitions at once, until the next `define_metric`. Older clients undo this."""
    run._config_callback(key=("_wandb", "m"), val=table)
    return True


@_or_else(_nothing, "a tag with * in it gets no axis")
def define_literal_metric(run: ClientRun, name: str, step_metric: str | None) -> None:
    """Define a metric whose name has a *, which `run.define_metric` would read as a pattern."""
    run._metric_callback(_proto("internal").MetricRecord(name=name, step_metric=step_metric))


# Rows and files


def _log_one_by_one(run: ClientRun, rows: collections.deque[dict[str, Any]]) -> None:
    while rows:
        type(run).log(run, rows[0])  # `run.log` is sglog's wrapper for the user's own rows
        rows.popleft()


@_or_else(_log_one_by_one, "rows take three times as long to send")
def log_rows(run: ClientRun, rows: collections.deque[dict[str, Any]]) -> None:
    """Log rows of plain JSON at a third of the cost of `run.log`.

    That call switches threads for each row. Here each row is taken out as it is handed over, so
    those that are left can be tried again.
    """
    new_history, new_request = (
        _proto("internal").PartialHistoryRequest,
        _proto("server").ServerRequest,
    )
    interface = _interface(run)
    run_in_loop, publish = interface._asyncer.run, interface._client.publish
    requests = []
    for row in rows:
        history = new_history()
        for key, value in row.items():
            text = orjson.dumps(value)  # null for NaN and the infinities, which W&B takes by name
            history.item.add(key=key, value_json=json.dumps(value) if text == b"null" else text)
        record = interface._make_request(partial_history=history)
        interface._assign(record)
        requests.append(new_request(record_publish=record))
    _ = run._is_finished  # if it is gone, fail before anything is changed
    counter = "_local_step" if "_local_step" in vars(run) else "_step"  # the latter in 0.25
    setattr(run, counter, getattr(run, counter) + len(rows))

    async def publish_all() -> None:
        for request in requests:
            if run._is_finished:  # the service would drop the row without a word
                raise ConnectionError("the run was finished while rows were being sent")
            await publish(request)
            rows.popleft()

    run_in_loop(publish_all)


def _save(run: ClientRun, name: str) -> None:
    path = os.path.join(run.dir, name)
    if "glob" in inspect.signature(run.save).parameters:
        run.save(path, base_path=run.dir, policy="now", glob=False)
    else:
        run.save(glob.escape(path), base_path=run.dir, policy="now")


@_or_else(_save, "the client prints a notice for each file")
def publish_file(run: ClientRun, name: str) -> None:
    """Upload a file that lies in `run.dir`, without reading its name as a pattern."""
    if "glob" in inspect.signature(run.save).parameters:
        _save(run, name)
    else:
        run._publish_file(name)


@_or_else(lambda *arguments: False, "media goes under tags that are safe as file names")
def bind_media(run: ClientRun, media: Any, name: str, step: int, media_id: str) -> bool:
    """Upload media as `run.log` would, but under `name`: that call makes a path of the tag."""
    from wandb.sdk.data_types.utils import _log_table_artifact

    bind = media.bind_to_run
    if isinstance(media, wandb.Table):
        _log_table_artifact(media, name, run)
    bind(run, name, step, id_=media_id)
    return True


_CLASS_LABELS = {"_boxes": "bounding_box/class_labels", "_masks": "mask/class_labels"}


@_or_else(_nothing, "pictures with layers go under tags that are safe as file names")
def bind_layered_images(
    run: ClientRun, media: Any, key: str, name: str, step: int, media_id: str
) -> tuple[dict[str, Any], list[str]] | None:
    """Upload a picture with layers, or a list of them, as `bind_media` does other media.

    Returns its value for a row, and the id of each file. The class names go under the row's `key`,
    where W&B's pages look for them.
    """
    from wandb.sdk.data_types.base_types.media import Media

    bind, images = Media.bind_to_run, media if isinstance(media, list) else [media]
    layers = [(kind, getattr(image, kind) or {}) for image in images for kind in _CLASS_LABELS]
    for kind, by_name in layers:
        for layer_name, layer in by_name.items():
            labels = layer._class_labels if kind == "_boxes" else layer._val["class_labels"]
            _add_class_labels(
                run, _CLASS_LABELS[kind], f"{key}_wandb_delimeter_{layer_name}", labels
            )
    items = [*images, *(layer for _, by_name in layers for layer in by_name.values())]
    ids = [f"{media_id}-{number}" for number in range(len(items))]
    for item, file_id in zip(items, ids, strict=True):
        bind(item, run, name, step, id_=file_id)
    if images is media:
        return wandb.Image.seq_to_json(images, run, key, step), ids
    return media.to_json(run), ids


def _add_class_labels(run: ClientRun, kind: str, key: str, labels: Mapping[Any, str]) -> None:
    """Add to a layer's class names. The client would replace those of the earlier pictures."""
    held = run._config["_wandb"].get(kind, {}).get(key, {}).get("value", {})
    merged = {**held, **{str(class_id): name for class_id, name in labels.items()}}
    if merged != held:
        run._add_singleton(kind, key, merged)


@_or_else(_nothing, "a resume forgets the class names of earlier boxes and masks")
def restore_class_labels(run: ClientRun, earlier: Mapping[str, Any]) -> None:
    """Keep the class names in `earlier`, the `_wandb` part of a resumed run's config."""
    for kind in _CLASS_LABELS.values():
        for key, entry in earlier.get(kind, {}).items():
            _add_class_labels(run, kind, key, entry["value"])
