"""`sglog show`: one run's config, values, checkpoints, and what is not yet synced."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import time
from collections.abc import Container
from pathlib import Path
from typing import Any

from sglog._util import metric_names, sync_command
from sglog.cli import output, overview, tag_filter
from sglog.format import Alert, Parent
from sglog.reading import read_run
from sglog.reading.run import Run, times_of
from sglog.reading.runs import flat_config
from sglog.sync import unsynced

SUMMARY = "show a run's config, last and extreme values, checkpoints, and what is not yet synced"
_POINTS = ("last", "min", "max")
_SETTING_LENGTH, _MEDIA_LINES = 200, 20
_ALERTS, _ALERT_LINES = 10, 40


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help=output.RUN_HELP)
    parser.add_argument(
        "--tag", action="append", metavar="GLOB", help="only these tags; can be repeated"
    )


def run(args: argparse.Namespace) -> int:
    """Print the report on a run, and return the exit code."""
    shown = read_run(args.run)
    tags = tag_filter.tags_of(shown)
    metrics_first = sorted(tags, key=metric_names.is_diagnostic)
    names = tag_filter.matching(args.tag, tags, "tag", shown.summary) if args.tag else metrics_first
    report = _report(shown, names)
    if args.json:
        output.print_json(report)
    else:
        _print(shown, report, folds=not args.tag)
    return 0


def _report(shown: Run, names: list[str]) -> dict[str, Any]:
    scalars, media, kinds = {}, {}, shown.tags
    for name in names:
        if kinds[name] == "scalar":
            curve = shown.scalars(name)
            points = {which: overview.point(curve, which) for which in _POINTS}
            scalars[name] = {"axis": curve.axis, "count": len(curve.steps), **points}
        else:
            last, count = shown.media(name), len(shown.steps(name))
            media[name] = {"kind": last.kind, "axis": last.axis, "count": count, "step": last.step}
    is_local = "://" not in shown.location
    started, last_logged = times_of(shown)
    return {
        "name": shown.name,
        "location": shown.location,
        "status": shown.status,
        "parent": parent.to_json() if (parent := _parent(shown)) else None,
        "last_steps": shown.last_steps,
        "started": started,
        "last_logged": last_logged,
        "config": shown.config,
        "summary": shown.summary,
        "alerts": [dataclasses.asdict(alert) for alert in shown.alerts],
        "scalars": scalars,
        "media": media,
        "checkpoints": [dataclasses.asdict(item) for item in shown.checkpoints.values()],
        "unsynced": unsynced(Path(shown.location)) if is_local else None,
    }


def _parent(shown: Run) -> Parent | None:
    return shown._manifest.parent if shown._manifest else None


def _print(shown: Run, report: dict[str, Any], folds: bool) -> None:
    step = overview.progress(shown.last_steps)
    facts = [["Run", shown.location], ["Status", shown.status], ["Step", step]]
    for title, when in {"Started": report["started"], "Logged": report["last_logged"]}.items():
        if when is not None:
            facts.append([title, f"{output.date(when)}, {output.ago(when)}"])
    output.print_table(facts)
    if parent := _parent(shown):
        print(output.printable(f"Forked from {parent}"))
    settings = [
        [key, output.shortened(overview.setting_text(value), _SETTING_LENGTH)]
        for key, value in flat_config(shown).items()
    ]
    _print_alerts(shown.alerts)
    _section("Config", settings)
    _section("Summary", [[key, _result(value)] for key, value in shown.summary.items()])
    _print_scalars(report["scalars"])
    _print_media(report["media"], folds)
    _section("Checkpoints", list(map(_checkpoint_row, report["checkpoints"])), right={1})
    pending = report["unsynced"] or {}
    _section(
        "Sync",
        [[to, f"lacks {missing}" if missing else "up to date"] for to, missing in pending.items()],
    )
    if any(pending.values()) and shown.status != "running":
        print(output.printable(f"  To send it: {sync_command(Path(shown.location))}"))


def _result(value: object) -> str:
    text = output.number(value) if isinstance(value, float) else overview.setting_text(value)
    return output.shortened(text, _SETTING_LENGTH)


def _print_alerts(alerts: list[Alert]) -> None:
    """Print the latest alerts. A long text keeps its start and its end, as a traceback needs."""
    if alerts:
        print("\nAlerts")
    if len(alerts) > _ALERTS:
        print(f"  ({len(alerts) - _ALERTS} earlier ones; --json has all)")
    for alert in alerts[-_ALERTS:]:
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(alert.time))
        print(output.printable(f"  {when}  {alert.level}: {alert.title}"))
        lines, half = alert.text.splitlines(), _ALERT_LINES // 2
        if len(lines) > _ALERT_LINES:
            lines[half:-half] = [f"({len(lines) - _ALERT_LINES} more lines; --json has all)"]
        for line in lines:
            print(f"      {output.printable(line.expandtabs())}".rstrip())


def _print_scalars(scalars: dict[str, Any]) -> None:
    rows = [["TAG", "AXIS", "POINTS", "LAST", "AT", "MIN", "AT", "MAX", "AT"]] if scalars else []
    for name, curve in scalars.items():
        rows.append([name, curve["axis"], str(curve["count"])])
        for point in map(curve.get, _POINTS):
            rows[-1] += [output.number(point["value"]), str(point["step"])] if point else ["-", "-"]
    _section("Scalars", rows, right=range(2, 9))


def _print_media(media: dict[str, Any], folds: bool) -> None:
    """Print a line for each tag. With `folds`, many tags of one kind share a line.

    A watched model has hundreds of histograms.
    """
    rows, counts = [], collections.Counter(item["kind"] for item in media.values())
    folded = {kind: count for kind, count in counts.items() if folds and count > _MEDIA_LINES}
    for name, item in media.items():
        if item["kind"] not in folded:
            last = f"{item['count']}, the last at {item['axis']} {item['step']}"
            rows.append([name, item["kind"], last])
    rows += [[f"({n} tags)", kind, "--tag lists them"] for kind, n in folded.items()]
    _section("Media", rows)


def _checkpoint_row(item: dict[str, Any]) -> list[str]:
    units = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))
    unit, size = next((unit for unit in units if item["size"] >= unit[1]), units[-1])
    step = "" if item["step"] is None else f"{item['axis']} {item['step']}"
    return [item["name"], f"{item['size'] / size:.1f} {unit}", step]


def _section(title: str, rows: list[list[str]], right: Container[int] = ()) -> None:
    if rows:
        print(f"\n{title}")
        output.print_table(rows, right, indent=2)
