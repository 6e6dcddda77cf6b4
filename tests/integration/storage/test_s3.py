"""Transfers to and from S3 over a link that fails, and with a bucket that refuses some calls."""

import itertools
import os
import threading
from pathlib import Path

import pytest
from processes import posix_only, run
from readers import RUN
from s3_server import ACCESS_KEY, HAS_MINIO, SECRET_KEY
from store_contract import LARGE, SAVED_NS, cancel, frozen, noise, put, sizes

import sglog
from sglog.storage import FrozenFile, ignore_bytes, open_store

pytestmark = pytest.mark.slow

DENIED = 403, "AccessDenied"


@pytest.fixture
def store(bucket):
    return open_store(bucket.url, "run", RUN)


@pytest.fixture
def one_attempt(monkeypatch):
    """Spares a test the pauses between boto3's own attempts."""
    monkeypatch.setattr("sglog.storage.s3.client._PATIENT.retries", {"total_max_attempts": 1})


def unfinished(bucket, key):
    return len(
        bucket.client.list_multipart_uploads(Bucket=bucket.name, Prefix=key).get("Uploads", ())
    )


def parts_sent(proxy):
    return sorted(int(r.query["partNumber"]) for r in proxy.requests if "partNumber" in r.query)


def fail_last_part(proxy, store, name, source):
    proxy.refuse = lambda request: request.query.get("partNumber") == "3" and DENIED
    with pytest.raises(Exception, match="AccessDenied"):
        store.put(name, source, SAVED_NS, ignore_bytes)
    proxy.refuse = lambda request: None


def test_the_parts_that_arrived_are_kept(store, bucket, s3_proxy):
    data, counts = noise(LARGE), []
    with frozen(data) as source:
        fail_last_part(s3_proxy, store, "c.pth", source)
    assert store.files() == {}
    store.abort_unfinished_uploads()  # not this one, whose file is still there
    with FrozenFile(source.path, may_grow=False) as again:
        store.put("c.pth", again, SAVED_NS, counts.append)
    assert (parts_sent(s3_proxy), sum(counts)) == ([1, 2, 3], LARGE)
    assert bucket.contents() == {"run/c.pth": data}


@pytest.mark.parametrize("size", [5, LARGE])
def test_another_version_takes_no_parts_of_the_last(store, bucket, s3_proxy, size):
    with frozen(noise(LARGE)) as source:
        fail_last_part(s3_proxy, store, "c.pth", source)
    assert unfinished(bucket, "run/c.pth") == 1
    os.replace(frozen(data := noise(size, seed=1)).path, source.path)
    with FrozenFile(source.path, may_grow=False) as newer:
        store.put("c.pth", newer, SAVED_NS, ignore_bytes)
    assert bucket.contents() == {"run/c.pth": data} and not unfinished(bucket, "run/c.pth")


def test_only_the_stores_own_stale_uploads_are_aborted(store, bucket, s3_proxy):
    killed, nested = (open_store(bucket.url, name, RUN) for name in ("run", "run/3"))
    bucket.client.create_multipart_upload(Bucket=bucket.name, Key="run/foreign")
    with frozen(noise(LARGE)) as source:
        for owner, name in ((killed, "killed"), (nested, "c.pth"), (store, "rotated")):
            fail_last_part(s3_proxy, owner, name, source)
        source.path.unlink()
    store.abort_unfinished_uploads()
    names = ("killed", "rotated", "3/c.pth", "foreign")
    assert [unfinished(bucket, f"run/{name}") for name in names] == [0, 0, 1, 1]
    assert not bucket.names("run/.sglog/")


@pytest.mark.skipif(not HAS_MINIO, reason="moto fails on an unknown upload")
def test_an_upload_that_was_aborted_elsewhere_starts_over(store, bucket, s3_proxy):
    with frozen(data := noise(LARGE)) as source:
        fail_last_part(s3_proxy, store, "c.pth", source)
        open_store(bucket.url, "run", RUN).abort_unfinished_uploads()
        with pytest.raises(Exception, match="NoSuchUpload") as raised:
            store.put("c.pth", source, SAVED_NS, ignore_bytes)
        store.put("c.pth", source, SAVED_NS, ignore_bytes)
    assert bucket.contents() == {"run/c.pth": data} and not store.is_refusal(raised.value)


def test_a_link_that_drops_before_any_of_many_parts_is_through(one_attempt, store, s3_proxy):
    """It carries 12 MiB at a time, of a file of eight parts that would share it evenly."""
    data, s3_proxy.link_bytes_a_second = noise(40 * 2**20), 40 * 2**20
    with frozen(data) as source:
        for attempt in itertools.count(1):
            assert attempt < 12
            is_over, until = threading.Event(), s3_proxy.received + 12 * 2**20

            def drop(is_over=is_over, until=until):
                while not is_over.wait(0.002):
                    if s3_proxy.received > until:
                        return s3_proxy.set_outage("refuse")

            (dropper := threading.Thread(target=drop)).start()
            try:
                store.put("c.pth", source, SAVED_NS, ignore_bytes)
                break
            except Exception as error:
                assert not store.is_refusal(error)
            finally:
                is_over.set()
                dropper.join()
                s3_proxy.set_outage(None)
    assert attempt > 3 and store.read("c.pth") == data


@pytest.mark.parametrize("size", [2**22, LARGE])
def test_a_download_goes_on_after_a_dropped_connection(store, s3_proxy, size):
    put(store, "c.pth", data := noise(size))
    s3_proxy.cut_after, counts = s3_proxy.sent + size * 3 // 4, []
    store.download("c.pth", Path("back"), on_bytes=counts.append)
    assert s3_proxy.cut_after is None and sum(counts) == size
    assert Path("back").read_bytes() == data


@pytest.mark.parametrize(
    ("sample_bytes", "seconds", "cut_after", "requests"),
    [(2**20, 60, None, 1), (2**20, 0, None, 3), (2**22, 60, 2**21, 4)],
    ids=["fast", "slow", "dropped"],
)
def test_a_download_takes_more_connections_unless_one_is_fast(
    store, s3_proxy, monkeypatch, sample_bytes, seconds, cut_after, requests
):
    monkeypatch.setattr("sglog.storage.s3.download._SAMPLE_BYTES", sample_bytes)
    monkeypatch.setattr("sglog.storage.s3.download._SAMPLE_SECONDS", seconds)
    put(store, "c.pth", data := noise(13 * 2**20))
    s3_proxy.requests.clear()
    s3_proxy.cut_after = cut_after and s3_proxy.sent + cut_after
    assert store.read("c.pth") == data and len(s3_proxy.requests) == requests


def test_a_file_that_is_replaced_all_the_time_still_comes(store, s3_proxy, bucket):
    put(store, "log", noise(LARGE))
    s3_proxy.refuse = lambda request: "if-match" in request.headers and (412, "PreconditionFailed")
    assert store.read("log") == bucket.read("run/log")


def test_parts_go_together_and_a_small_file_passes_them(store, s3_proxy):
    together = threading.Barrier(3, lambda: put(store, "records", b"small"), timeout=60)
    s3_proxy.refuse = lambda request: "partNumber" in request.query and together.wait() < 0
    put(store, "c.pth", noise(LARGE))
    assert s3_proxy.turned_away == 0 and not together.broken
    assert sizes(store) == {"c.pth": LARGE, "records": 5}


@pytest.mark.parametrize("refused", [(), ("parts",), ("parts", "whole")])
def test_a_large_copy_whatever_the_bucket_refuses(store, bucket, s3_proxy, refused, monkeypatch):
    def refuse(request):
        kind = "parts" if "partNumber" in request.query else "whole"
        return (
            "x-amz-copy-source" in request.headers and kind in refused and (501, "NotImplemented")
        )

    monkeypatch.setattr("sglog.storage.s3.store._COPY_PART", 5 * 2**20)
    put(store, "c.pth", data := noise(LARGE))
    s3_proxy.refuse, before = refuse, s3_proxy.received
    store.copy("c.pth", "kept")
    assert (s3_proxy.received - before > LARGE) == ("whole" in refused)
    assert bucket.contents("run/") == {"c.pth": data, "kept": data}
    assert store.saved_ns("kept") == SAVED_NS and not unfinished(bucket, "run/kept")


def test_a_large_file_needs_no_right_to_delete(store, s3_proxy):
    s3_proxy.refuse = lambda request: request.method == "DELETE" and DENIED
    with frozen(noise(LARGE)) as source, pytest.raises(InterruptedError):
        store.put("c.pth", source, SAVED_NS, cancel)
    put(store, "c.pth", noise(LARGE))
    store.abort_unfinished_uploads()
    assert sizes(store) == {"c.pth": LARGE}


@pytest.mark.parametrize(
    ("answer", "is_refusal"),
    [
        (DENIED, True),
        ((400, "InvalidArgument"), True),
        ((400, "ExpiredToken"), False),
        ((403, "InvalidAccessKeyId"), False),
        ((503, "SlowDown"), False),
    ],
)
def test_what_counts_as_a_refusal(one_attempt, store, s3_proxy, answer, is_refusal):
    s3_proxy.refuse = lambda request: answer
    with pytest.raises(Exception, match=answer[1]) as raised:
        store.write("a", b"")
    assert store.is_refusal(raised.value) == is_refusal


def test_a_renewed_credentials_file_is_read(bucket, s3_proxy, monkeypatch):
    def log_in(key):
        lines = ["[default]", f"aws_access_key_id={key}", f"aws_secret_access_key={SECRET_KEY}"]
        Path("credentials").write_text("\n".join(lines))

    def refuse(request):
        return "=expired/" in request.headers["authorization"] and (400, "ExpiredToken")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.path.abspath("credentials"))
    log_in("expired")
    store, s3_proxy.refuse = open_store(bucket.url, "run", RUN), refuse
    with pytest.raises(Exception, match="ExpiredToken"):
        put(store, "a", b"first")
    log_in(ACCESS_KEY)
    put(store, "a", b"second")
    assert bucket.contents() == {"run/a": b"second"}


@posix_only
@pytest.mark.slow
def test_transfers_after_a_fork(bucket):
    run(f"""
        from pathlib import Path
        from sglog.storage import in_parallel, open_store
        store = open_store("{bucket.url}", "run", Path())
        names = [str(number) for number in range(20)]
        in_parallel(lambda name: store.write(name, name.encode()), names)
        child = os.fork()
        is_right = in_parallel(store.read, names * 5) == [name.encode() for name in names * 5]
        if not child:
            os._exit(not is_right)
        assert is_right and os.waitpid(child, 0)[1] == 0
    """)


def test_the_last_checkpoint_goes_in_parallel_while_python_exits(bucket, s3_proxy):
    together = threading.Barrier(3, timeout=60)
    s3_proxy.refuse = lambda request: "partNumber" in request.query and together.wait() < 0
    run(f"""
        import atexit, torch
        logger = sglog.TensorBoardLogger(storage_location="{bucket.url}")
        atexit.register(lambda: logger.add_checkpoint("c", torch.zeros({LARGE // 4})))
    """)
    assert bucket.read("experiment/c.pth") == (RUN / "c.pth").read_bytes()
    assert parts_sent(s3_proxy) == [1, 2, 3] and not together.broken


def test_ls_asks_about_runs_together(bucket, s3_proxy, command):
    for name in "abc":
        with sglog.TensorBoardLogger(experiment_name=name, storage_location=bucket.url) as logger:
            logger.add_scalar("x", ord(name))
    together = threading.Barrier(3, timeout=30)

    def wait_for_the_others(request):
        if request.query.get("prefix") in ("a/", "b/", "c/") or "/records" in request.path:
            together.wait()

    s3_proxy.refuse = wait_for_the_others
    assert [line.split()[-1] for line in command("ls", bucket.url).out.splitlines()] == [
        *("x", "97", "98", "99")
    ]
    assert not together.broken
