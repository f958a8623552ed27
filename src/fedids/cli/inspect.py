"""`fedids inspect`: what fedids makes of a file, and what in it could mislead a score."""

import json
import shutil
import textwrap
import time
from collections.abc import Iterator

from fedids.cli.options import Benign, Classes, Data, Json, Label, Rules, Timezone
from fedids.facts import Audit
from fedids.wording import printable


def inspect(
    data: Data,
    label: Label = None,
    benign: Benign = None,
    classes: Classes = "category",
    rules: Rules = None,
    timezone: Timezone = None,
    as_json: Json = False,
) -> None:
    """Show the format, classes and features of flows, with duplicates and columns that give the label away."""
    from fedids.flows.inspecting import inspected
    from fedids.flows.options import Reading

    reading = Reading(label=label, benign=benign, classes=classes, rules=rules, timezone=timezone)
    reports = [inspected(source, reading) for source in data]
    print(json.dumps(reports, indent=2) if as_json else "\n\n".join("\n".join(_lines(report)) for report in reports))


def _moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


def _lines(report: Audit) -> Iterator[str]:
    from fedids.flows.audit import dropped_by_reason

    rows = report["rows"]
    start, end = report["start"], report["end"]
    counts = sorted(report["classes"].items(), key=lambda item: -item[1])
    if report["unlabelled"]:
        counts.append(("(unlabelled)", report["unlabelled"]))
    best = [f"{column} {score:.1%}" for column, score in report["best_columns"].items()]
    sections = {
        "Format": [report["format"]],
        "Rows": [f"{rows:,}, of which {report['duplicates']:,} duplicates and {report['conflicts']:,} in conflict"],
        "Period": [f"{_moment(start)} to {_moment(end)}"] if start and end else [],
        "Classes": [f"{count:>{len(f'{rows:,}')},} {count / rows:6.1%}  {name}" for name, count in counts],
        "Features": [f"{len(report['features'])}: {', '.join(report['features'])}"],
        "Shared": [", ".join(report["shared_features"])],
        "Dropped": dropped_by_reason(report["dropped"]),
        "Best alone": [f"{', '.join(best)}; guessing scores {report['largest_class']:.1%}"] if best else [],
        "Notes": report["notes"],
        "Findings": report["findings"] or ["none"],
    }
    width = max(shutil.get_terminal_size().columns, 60)
    yield printable(report["source"])
    for title, texts in sections.items():
        for i, text in enumerate(filter(None, texts)):
            heading = f"  {'' if i else title:12}"
            yield textwrap.fill(printable(text), width, initial_indent=heading, subsequent_indent=" " * 16)
