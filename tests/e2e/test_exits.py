"""However the process ends: nothing is lost, the status is right, and it ends as it would have."""

import pickle
import signal
import time
from pathlib import Path

import pytest
from processes import posix_only, run, start, sync, wait_for
from readers import (
    RUN,
    event_points,
    load_checkpoint,
    manifest,
    points,
    wandb_points,
)

import sglog

TEN = [(step, step) for step in range(10)]
LOG_TEN = "for step in range(10): logger.add_scalar('x', step)"
TERM = "signal.raise_signal(signal.SIGTERM)"
ENDINGS = [
    ("pass", 0, "finished"),
    ("sys.exit(0)", 0, "finished"),
    ("sys.exit(3)", 3, "failed"),
    ("1 / 0", 1, "failed"),
    pytest.param("signal.raise_signal(signal.SIGINT)", -2, "interrupted", marks=posix_only),
    pytest.param(TERM, -15, "interrupted", marks=posix_only),
]
FORMS = {
    "unclosed": "logger = {new}\n{log}\n{ending}",
    "with": "with {new} as logger:\n    {log}\n    {ending}",
    "finally": "logger = {new}\ntry:\n    {log}\n    {ending}\nfinally:\n    logger.close()",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("ending", "code", "status"), ENDINGS)
def test_locally(form, ending, code, status):
    run(FORMS[form].format(new="sglog.TensorBoardLogger()", log=LOG_TEN, ending=ending), code)
    assert points("x") == event_points("x") == TEN
    assert manifest()["status"] == status


@pytest.mark.parametrize(("ending", "code", "status"), ENDINGS)
def test_an_unclosed_logger_delivers_everything(wandb_server, bucket, ending, code, status):
    new = f"sglog.WandbLogger(storage_location='{bucket.url}')"
    large = "\nopen(logger.local_dir() + '/large.bin', 'wb').write(bytes(20 * 2**20))"
    result = run(FORMS["unclosed"].format(new=new, log=LOG_TEN + large, ending=ending), code)
    (sent,) = wandb_server.runs
    assert wandb_points(sent, "x") == TEN
    assert sent.state == ("finished" if status == "finished" else "failed")
    for path in [RUN / "large.bin", RUN / "run.json", *RUN.glob("records*")]:
        assert bucket.read(f"experiment/{path.name}") == path.read_bytes()
    assert "sglog:" not in result.stderr


@posix_only
def test_an_earlier_sigterm_handler_decides_what_follows():
    run(
        f"""
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        logger = sglog.TensorBoardLogger()
        {LOG_TEN}
        {TERM}
        """,
        expect=7,
    )
    assert points("x") == TEN


@posix_only
def test_a_later_handler_that_calls_ours_can_stop_gracefully():
    run(f"""
        logger = sglog.TensorBoardLogger()
        ours = signal.signal(signal.SIGTERM, lambda *given: ours(*given))
        {TERM}
        {LOG_TEN}
    """)
    assert (points("x"), manifest()["status"]) == (TEN, "interrupted")


@posix_only
def test_close_puts_the_handler_back():
    run("""
        sglog.TensorBoardLogger().close()
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        assert signal.set_wakeup_fd(-1) == -1
    """)


@posix_only
def test_sigterm_ends_a_process_that_is_stuck_in_native_code():
    with start(f"""
        import hashlib
        logger = sglog.TensorBoardLogger()
        {LOG_TEN}
        print("ready")
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
    """) as process:
        time.sleep(0.3)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert (points("x"), manifest()["status"]) == (TEN, "interrupted")


@posix_only
def test_sigterm_during_close_lets_the_upload_end(bucket, s3_proxy):
    s3_proxy.bytes_a_second = 2**20
    with start(f"""
        with sglog.TensorBoardLogger(storage_location="{bucket.url}") as logger:
            open(logger.local_dir() + "/large.bin", "wb").write(bytes(2 * 2**20))
            print("ready")
        time.sleep(100)
    """) as process:
        wait_for(lambda: s3_proxy.received > 2**18)
        process.terminate()
        assert process.wait(60) == -signal.SIGTERM
    assert "experiment/large.bin" in bucket.names()


def test_a_killed_run_has_what_it_logged_unflushed_and_resumes_past_a_torn_record():
    with start(
        f"logger = sglog.TensorBoardLogger()\n{LOG_TEN}\nprint('ready')\ninput()"
    ) as process:
        wait_for(lambda: points("x") == TEN)
        process.kill()
    for pattern, torn in {"records*": b'{"kind":"scal', "events*": b"\x30\0\0\0\0\0"}.items():
        with next(RUN.glob(pattern)).open("ab") as file:
            file.write(torn)
    with sglog.TensorBoardLogger(resumed=True) as logger:
        logger.add_scalar("x", 10)
    assert points("x") == event_points("x") == [*TEN, (10, 10)]
    assert [launch["status"] for launch in manifest()["launches"]] == ["interrupted", "finished"]


@posix_only
def test_sync_sends_what_a_killed_client_never_sent(wandb_server):
    with start(f"""
        import numpy, psutil
        logger = sglog.WandbLogger()
        {LOG_TEN}
        logger.add_image("early", numpy.ones((2, 2)))
        print("ready")
        input()
        {LOG_TEN}
        logger.add_image("late", numpy.ones((2, 2)))
        logger.flush()
        for process in [*psutil.Process().children(), psutil.Process()]:
            process.kill()
    """) as process:
        (sent,) = wandb_server.runs
        wandb_server.wait_for(lambda: len(sent.history) == 11)
        wandb_server.set_outage("503")
        process.communicate("\n")
    sent.files.clear()  # a row can arrive without its file
    wandb_server.set_outage(None)
    for _ in range(2):
        sync(RUN)
    assert wandb_points(sent, "x") == [(step, step % 10) for step in range(20)]
    assert len(sent.history) == 22
    assert all(
        sent.history[n][key]["path"] in sent.files for n, key in [(10, "early"), (21, "late")]
    )
    assert (manifest()["status"], sent.state) == ("interrupted", "failed")


def test_an_exit_that_was_caught_is_no_failure():
    run("""
        logger = sglog.TensorBoardLogger()
        try:
            sys.exit(2)
        except SystemExit:
            pass
    """)
    assert manifest()["status"] == "finished"


@posix_only
def test_a_later_handler_that_exits_by_itself():
    run(f"""
        logger = sglog.TensorBoardLogger()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        {LOG_TEN}
        {TERM}
    """)
    assert (points("x"), manifest()["status"]) == (TEN, "interrupted")


@posix_only
def test_ctrl_c_during_close_keeps_what_is_queued():
    run(
        """
        import numpy
        with sglog.TensorBoardLogger() as logger:
            noise = numpy.random.rand(3, 1024, 1024).astype("float16")
            for _ in range(20):
                logger.add_image("slow", noise)
            logger.add_scalar("x", 1)
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
        """,
        expect=-signal.SIGINT,
    )
    assert (points("x"), manifest()["status"]) == ([(0, 1)], "interrupted")


@posix_only
def test_sigterm_waits_for_a_background_save():
    run(
        f"""
        class Slow:
            def __deepcopy__(self, memo): return self
            def __reduce__(self): return time.sleep(0.5) or (set, ())
        signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
        logger = sglog.TensorBoardLogger()
        logger.add_checkpoint("c", Slow(), blocking=False)
        {TERM}
        """,
        expect=7,
    )
    assert (RUN / "c.pth").exists()


def test_a_logger_pickled_without_handle_signals_handles_them(logger):
    logger.close()
    del logger._session_ref.options["handle_signals"]
    Path("logger.pickle").write_bytes(pickle.dumps(logger))
    run("""
        import pickle
        pickle.load(open("logger.pickle", "rb")).add_scalar("x", 1)
        assert callable(signal.getsignal(signal.SIGTERM))
    """)


def test_a_kill_during_a_save_leaves_the_previous_file():
    with start("""
        class Slow:
            def __reduce__(self):
                print("ready")
                input()
        logger = sglog.TensorBoardLogger()
        logger.add_checkpoint("c", {"n": 1})
        logger.add_checkpoint("c", {"n": 2, "slow": Slow()})
    """) as process:
        process.kill()
    assert len(list(RUN.glob(".sglog-tmp*"))) == 1
    sglog.TensorBoardLogger(resumed=True).close()
    assert (load_checkpoint("c"), list(RUN.glob(".sglog-tmp*"))) == ({"n": 1}, [])


@pytest.mark.parametrize("mode", ["online", "disabled"])
def test_the_process_ends_though_the_client_is_still_owed_replies(wandb_server, monkeypatch, mode):
    """After a refusal one late reply hangs an exit in 500. Many slow ones hang every other."""
    monkeypatch.setenv("WANDB_MODE", mode)
    wandb_server.rejected = "UpsertBucket"
    result = run("""
        import wandb
        from wandb.proto.wandb_server_pb2 import ServerRequest

        async def ask_much():
            settings = wandb.Settings(config_paths=["x"] * 10_000).to_proto()
            for _ in range(200):
                request = ServerRequest(api_init_request={"settings": settings})
                await connection._client.deliver(request)

        for _ in range(6):
            wandb.teardown()  # as at exit
            try:
                sglog.WandbLogger(mode="online")
            except sglog.LoggerError:
                print("refused")
            connection = wandb.setup()._connection
            connection._asyncer.run(ask_much)
    """)
    assert result.stdout == "refused\n" * 6
