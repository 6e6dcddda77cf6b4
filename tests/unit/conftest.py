"""Unit tests stay quick by starting no process."""

import functools
import multiprocessing.process
import os
import subprocess

import pytest

from sglog.format import manifest

_STARTERS = [(subprocess.Popen, "__init__"), (multiprocessing.process.BaseProcess, "start")]
_STARTERS += [(os, name) for name in ("fork", "posix_spawn", "system") if hasattr(os, name)]
_package_versions = functools.cache(manifest.package_versions)


@pytest.fixture(autouse=True)
def quick_launches(monkeypatch):
    """Each launch would run git, and parse the metadata of torch and numpy."""
    monkeypatch.setattr(manifest, "git_state", lambda: None)
    monkeypatch.setattr(manifest, "package_versions", _package_versions)


@pytest.fixture(autouse=True)
def no_processes(monkeypatch):
    """Fail the test afterwards if it starts a process: code under test might catch an error."""
    started = []

    def recording(start):
        def record(*arguments, **keywords):
            started.append(f"{start.__qualname__}{arguments[1:]}")
            return start(*arguments, **keywords)

        return record

    for owner, name in _STARTERS:
        monkeypatch.setattr(owner, name, recording(getattr(owner, name)))
    yield
    assert not started, "a test that starts a process belongs in tests/integration or tests/e2e"
