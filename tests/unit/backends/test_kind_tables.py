"""Each built-in backend has an answer for each kind in the table of kinds."""

import importlib
import pkgutil

import pytest

import sglog
from sglog.backends.sender import Route
from sglog.format import KINDS

SERVICES = [item.name for item in pkgutil.iter_modules(sglog.backends.__path__) if item.ispkg]


@pytest.fixture(params=SERVICES)
def package(request):
    return importlib.import_module(f"sglog.backends.{request.param}")


@pytest.fixture
def table(package):
    return importlib.import_module(f"{package.__name__}.kinds").KIND_TABLE


def test_the_services_are_found():
    assert {"mlflow", "wandb"} <= set(SERVICES)


def test_each_kind_has_a_row_or_a_fallback_that_is_shown(table):
    unanswered = [
        kind.name
        for kind in KINDS.values()
        if kind.role != "event"
        if kind.name not in table and table.get(kind.fallback, Route.IGNORE) is Route.IGNORE
    ]
    assert unanswered == [], "give these a fallback in KINDS, or a row in the backend's KIND_TABLE"


def test_each_row_is_for_a_declared_kind(table):
    assert table.keys() <= KINDS.keys()


def test_the_backend_asks_for_the_kinds_of_its_table(package, table):
    classes = [value for value in vars(package).values() if isinstance(value, type)]
    (backend,) = [cls for cls in classes if issubclass(cls, sglog.Backend)]
    assert set(backend.native_kinds) == set(table)
