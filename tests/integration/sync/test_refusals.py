"""The mirror loop tells a record that a backend will never take from an outage."""

import io
import json
from urllib.error import HTTPError

import pytest
import requests
from processes import wait_for
from readers import RUN

import sglog
from sglog.cli import main as sglog_main
from sglog.sync import worker


def response_error(status):
    response = requests.Response()
    response.status_code = status
    return requests.HTTPError(f"HTTP {status}", response=response)


@sglog.register_logger("picky")
class Picky(sglog.Backend):
    """A service that raises `errors[tag]` for a tag, and `errors["*"]` for all."""

    name = "picky"
    errors = None
    held = None
    attempts = 0

    def write(self, record):
        Picky.attempts += 1
        if error := self.errors.get(record.tag) or self.errors.get("*"):
            raise error
        self.held.append((record.tag, record.step))


def picky_logger(**options):
    return sglog.create_logger("picky", **options)


@pytest.fixture(autouse=True)
def service(monkeypatch):
    monkeypatch.setattr(worker, "_FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(worker, "_LONGEST_PAUSE_SECONDS", 0.001)
    for name, value in {"errors": {}, "held": [], "attempts": 0}.items():
        monkeypatch.setattr(Picky, name, value)


def train(logger):
    for step in range(10):
        logger.add_scalar("x", step, step)
        if step == 3:
            logger.add_text("odd", "text")
    logger.flush()


CURVE = [("x", step) for step in range(10)]
REFUSALS = [
    RuntimeError("a bug for this record"),
    HTTPError("http://127.0.0.1", 413, "too large", {}, io.BytesIO()),
    response_error(400),
]


@pytest.mark.parametrize("error", [ValueError("no such kind"), *REFUSALS], ids=repr)
def test_one_refused_record_is_named_and_holds_up_no_other(warnings, error):
    Picky.errors["odd"] = error
    with picky_logger() as logger:
        train(logger)
        wait_for(lambda: len(Picky.held) == 10)  # while training goes on
    assert Picky.held == CURVE
    assert sum("picky cannot take text 'odd'" in warning for warning in warnings()) == 1


@pytest.mark.parametrize("mended_for", ["close", "resume"])
def test_a_record_that_was_set_aside_arrives_once_its_cause_is_mended(mended_for):
    Picky.errors["odd"] = REFUSALS[0]
    with picky_logger() as logger:
        train(logger)
        wait_for(lambda: len(Picky.held) == 10)
        if mended_for == "close":
            Picky.errors.clear()
    Picky.errors.clear()
    for _ in range(2):
        picky_logger(resumed=True).close()
    assert Picky.held == [*CURVE, ("odd", 0)]


@pytest.mark.parametrize("error", [ValueError("no such kind"), REFUSALS[0]], ids=repr)
def test_sync_names_it_in_json(command, error):
    Picky.errors["odd"] = error
    with picky_logger() as logger:
        train(logger)
    (result,) = json.loads(command("sync", RUN, "--json").out)
    assert ["text 'odd'" in line for line in result["set_aside"]] == [True]
    assert (result["unsynced"], result["error"]) == ([], None)


def test_sync_tries_it_again(capsys):
    Picky.errors["odd"] = REFUSALS[0]
    with picky_logger() as logger:
        train(logger)
    sglog_main(["sync", str(RUN)])
    assert "picky keeps failing on text 'odd'" in capsys.readouterr().err
    Picky.errors.clear()
    assert sglog_main(["sync", str(RUN)]) == 0
    assert Picky.held == [*CURVE, ("odd", 0)]


@pytest.mark.parametrize(
    "error", [*REFUSALS, ConnectionError(), response_error(503), response_error(403)], ids=repr
)
def test_nothing_is_set_aside_while_every_record_fails(warnings, error):
    Picky.errors["*"] = error
    with picky_logger() as logger:
        train(logger)
        wait_for(lambda: Picky.attempts > 20)
        Picky.errors.clear()
    assert sorted(Picky.held) == [("odd", 0), *CURVE]
    assert "is not receiving the run" in warnings()[0]


@pytest.mark.parametrize("error", [TimeoutError(), response_error(429)], ids=repr)
def test_later_records_wait_behind_an_outage(error):
    Picky.errors["odd"] = error
    with picky_logger() as logger:
        train(logger)
        wait_for(lambda: Picky.attempts > 20)
        assert Picky.held == CURVE[:4]
        Picky.errors.clear()
    assert Picky.held == [*CURVE[:4], ("odd", 0), *CURVE[4:]]
