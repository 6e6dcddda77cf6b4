"""Asking the places that may have a download, and what it means when they cannot answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from sglog._util import ErrorReporter, LoggerError, describe_error

Sources = Mapping[str, Callable[[], bool]]  # each returns whether it fetched anything


def fetch_from_first(name: str, sources: Sources, has_local: bool, reporter: ErrorReporter) -> bool:
    """`has_local`: there is a copy good enough to go on with if a source fails."""
    failures = []
    for source, fetch in sources.items():
        try:
            if fetch():
                return True
        except Exception as error:
            failures.append(f"{source}: {describe_error(error)}")
    if failures and not has_local:  # not "missing": the caller would start training anew
        raise LoggerError(f"could not download {name} ({'; '.join(failures)})")
    if failures:
        message = f"using the local {name}, without knowing if there is a newer one ({failures[0]})"
        reporter.warn(f"download {name}", message)
    return False
