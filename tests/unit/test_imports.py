"""Rules for the source that import-linter cannot state."""

import ast
import fnmatch
import functools

import pytest
from paths import ROOT

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("sglog/**/*.py"))
}

# The importing package, and a module that it may name although that is inside another package.
SIDE_DOORS = [
    ("*", "sglog._util.secrets"),  # a package with an interface of its own
    ("loggers", "sglog.backends.mlflow"),  # and so is each backend
    ("loggers", "sglog.backends.clearml"),
    ("loggers", "sglog.backends.trackio"),
    ("loggers", "sglog.backends.wandb"),
    ("*", "sglog.backends.webhook"),
    ("integrations", "sglog.backends.wandb.internals"),  # to read the client's media objects
    ("*", "sglog.values.encoders.*"),  # most of these load numpy or torch
    ("*", "sglog.values.pictures"),  # whose `files` loads numpy and Pillow
    ("*", "sglog.values.tensors"),  # loads torch
    ("*", "sglog.values.types"),  # for type checkers only
    ("cli", "sglog.reading.*"),  # whose `__init__` has only the public names
    ("forking", "sglog.reading.*"),
]


parse = functools.cache(ast.parse)


def package_of(module):
    return module.partition(".")[2].partition(".")[0]


def statements(node):
    """Yield a node and the statements within it. `ast.walk` would visit each expression too."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from statements(child)


def imports_past_init(module, source):
    """Yield what `module` imports from another of sglog's packages without its `__init__`."""
    own = package_of(module)
    for node in statements(parse(source)):
        if isinstance(node, ast.Import):
            targets = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            targets = [node.module, *unlisted_modules(node)]
        else:
            continue
        for target in targets:
            is_deep = target.startswith("sglog.") and target.count(".") > 1
            is_allowed = any(
                fnmatch.fnmatch(own, importer) and fnmatch.fnmatch(target, door)
                for importer, door in SIDE_DOORS
            )
            if is_deep and package_of(target) != own and not is_allowed:
                yield target


def unlisted_modules(node):
    """The modules in a `from sglog.package import ...` that the package's `__all__` lacks."""
    names = [alias.name for alias in node.names if f"{node.module}.{alias.name}" in SOURCES]
    if not names or node.module.count(".") != 1:
        return []
    init = SOURCES[node.module].read_text("utf-8")
    return [f"{node.module}.{name}" for name in names if f'"{name}"' not in init]


def test_a_package_is_imported_through_its_init():
    found = [
        f"{module} -> {target}"
        for module, path in SOURCES.items()
        for target in imports_past_init(module, path.read_text("utf-8"))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from sglog.format import Record, layout", []),
        ("from sglog.sync.worker import Worker", []),
        ("from sglog.format.records import Record", ["sglog.format.records"]),
        ("from sglog.format import records", ["sglog.format.records"]),
        ("def late(): import sglog.format.records", ["sglog.format.records"]),
        ("from sglog.reading.run import Run", ["sglog.reading.run"]),
    ],
)
def test_the_check_sees_each_way_past_an_init(source, expected):
    assert list(imports_past_init("sglog.sync.mirror", source)) == expected


def test_every_module_and_class_has_a_docstring():
    lacking = [
        f"{module}.{node.name}" if isinstance(node, ast.ClassDef) else module
        for module, path in SOURCES.items()
        for node in statements(parse(path.read_text("utf-8")))
        if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node)
    ]
    assert lacking == []
