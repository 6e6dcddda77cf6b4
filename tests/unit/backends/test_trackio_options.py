"""What `TrackioLogger` says and keeps before it needs Trackio."""

import pickle
import sys
from pathlib import Path

import pytest

import sglog
from sglog.backends.trackio import TrackioBackend


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"server_url": "me:dummy@localhost:7860?write_token=dummy"}, "expected a URL"),
        ({"space_id": "runs"}, "with its owner"),
        ({"space_id": "lab/runs/../x"}, "with its owner"),
        ({"space_id": "lab/runs", "server_url": "http://localhost"}, "not both"),
    ],
)
def test_a_bad_option_raises_on_every_rank(options, complaint, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match=complaint) as raised:
        sglog.TrackioLogger(**options)
    assert "dummy" not in str(raised.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trackio", None)
    with pytest.raises(ImportError, match=r"sglog\[trackio\]"):
        sglog.create_logger("trackio")
    assert list(Path().iterdir()) == []


def test_a_pickle_has_the_options_but_no_token():
    backend = TrackioBackend(server_url="http://me:dummy@node/?write_token=dummy", group="g")
    assert b"dummy" not in (pickled := pickle.dumps(backend))
    options = {"server_url": "http://node", "space_id": None, "group": "g"}
    assert pickle.loads(pickled).options() == options
