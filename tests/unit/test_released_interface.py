"""A program that was written against the first release can still make each of its calls."""

import json

import pytest
from public_interface import flags, parameters, signatures
from released import V1


def released(table):
    rows = map(json.loads, (V1 / "interface.jsonl").read_text().splitlines())
    return {name: value for kind, name, value in rows if kind == table}


def breaks(old, new):
    """How a call that fitted the `old` parameters could fail, or mean something else."""
    now = {name: (kind, default) for name, kind, default in new}
    kinds = [kind for _, kind, _ in new]
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            if kind not in kinds:
                yield f"*{name} is gone"
        elif name not in now:
            yield f"{name} is gone"
        elif kind.startswith("POSITIONAL") and new[place : place + 1] != [
            [name, kind, now[name][1]]
        ]:
            yield f"{name} has moved"
        elif default not in (None, now[name][1]):
            yield f"{name} has another default"
    known = {name for name, _, _ in old}
    for name, kind, default in new:
        if name not in known and default is None and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def test_each_released_call_still_fits():
    then, now = released("signatures"), signatures()
    then["sglog.testing.MemoryLogger"] = then["sglog.BaseLogger"]  # where its *args went
    assert then.keys() - now.keys() == set()
    calls = {name: old for name, old in then.items() if old is not None}
    assert [(name, why) for name, old in calls.items() for why in breaks(old, now[name])] == []


def test_each_released_flag_is_still_there():
    now = flags()
    for flag, (words, choices) in released("flags").items():
        assert now[flag][0] == words or (words, now[flag][0]) == (None, "+"), flag
        assert set(choices) <= set(now[flag][1]), flag


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (lambda tag, step=0, extra=1, **more: None, []),
        (lambda tag, **more: None, ["step is gone"]),
        (lambda tag, *, step=0, **more: None, ["step has moved"]),
        (lambda tag, step=1, **more: None, ["step has another default"]),
        (lambda tag, step=0, *, axis: None, ["*more is gone", "axis is new and required"]),
    ],
)
def test_the_check_sees_each_kind_of_break(changed, expected):
    old = parameters(lambda tag, step=0, **more: None)
    assert list(breaks(old, parameters(changed))) == expected
