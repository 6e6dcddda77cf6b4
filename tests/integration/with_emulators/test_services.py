"""What Google Cloud Storage and Azure need beyond the contract: logins, refusals and the exit."""

import json

import pytest
from processes import run
from readers import RUN, files_with
from samples import execute, sample
from store_contract import LARGE, SAVED_NS, noise, put

import sglog
from sglog.storage import open_store


def test_options_as_an_argument(service, monkeypatch):
    monkeypatch.delenv("SGLOG_STORAGE_OPTIONS")
    given = {"storage_location": service.url, "storage_options": service.options}
    with sglog.TensorBoardLogger(training_params=given, strict=True, **given) as logger:
        logger.add_scalar("x", 1)
        logger.add_checkpoint("c", {"logger": logger})
    code = sample("stores.md", "read_run").replace("gs://bucket/runs", service.url)
    read = execute(code, sglog=sglog, options=service.options)["run"]
    assert read.last_values == {"x": 1}
    if key := service.options.get("connection_string", "").partition("AccountKey=")[2][:20]:
        assert files_with(key) == []


def test_a_missing_bucket(service):
    with pytest.raises(sglog.LoggerError, match="there is no bucket or container"):
        sglog.TensorBoardLogger(storage_location=f"{service.url}-not/prefix")
    with pytest.raises(sglog.LoggerError, match="there is no bucket or container"):
        sglog.read_run(f"{service.url}-not/prefix")


def test_refusals(service):
    store = open_store(service.url, "run", RUN)
    put(store, "c.pth", b"weights")

    def refuse_copies(request):
        return ("rewriteTo" in request.path or "x-ms-copy-source" in request.headers) and (403,)

    service.proxy.refuse = refuse_copies
    store.copy("c.pth", "kept")
    assert (store.read("kept"), store.saved_ns("kept")) == (b"weights", SAVED_NS)
    assert service.proxy.turned_away == 1

    service.proxy.refuse = lambda request: request.method != "GET" and (403,)
    for call in (lambda: put(store, "c.pth", b"other"), lambda: store.delete("c.pth")):
        with pytest.raises(Exception, match=r"Forbidden|ErrorCode") as raised:
            call()
        assert store.is_refusal(raised.value)


def test_a_dropped_connection(service):
    store = open_store(service.url, "run", RUN)
    put(store, "c.pth", data := noise(LARGE))
    service.proxy.cut_after = service.proxy.sent + LARGE // 2
    assert store.read("c.pth") == data and service.proxy.cut_after is None


def test_a_logger_that_is_never_closed_and_fsspecs_own_config(service):
    """Looking up a name is what fsspec's own event loop could no longer do at the exit."""
    protocol = "gs" if service.url.startswith("gs") else "abfs"
    code = f"""
        import asyncio, atexit, torch
        logger = sglog.TensorBoardLogger(storage_location="{service.url}")
        from sglog.storage.filesystems.event_loop import running_loop
        @atexit.register
        def at_exit():
            lookup = running_loop().getaddrinfo("127.0.0.1", 1)
            assert asyncio.run_coroutine_threadsafe(lookup, running_loop()).result()
            logger.add_checkpoint("c", torch.zeros({LARGE // 4}))
    """
    config = {f"FSSPEC_{protocol.upper()}": json.dumps(service.options)}
    assert run(code, SGLOG_STORAGE_OPTIONS="", **config).stderr == ""
    assert open_store(service.url, "experiment", RUN).read("c.pth") == (RUN / "c.pth").read_bytes()
