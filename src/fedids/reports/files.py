"""The files that a report becomes: HTML, CSV, LaTeX, SVG and Markdown. In each, a user's text stays text."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, PackageLoader

from fedids.files import pruning_exports, write_atomically
from fedids.reports.document import Cell, Document, Figure, Number, Table, one_line
from fedids.reports.latex import latex
from fedids.wording import inert

# The page shows this many rows of a table. Its CSV and LaTeX files have them all.
_MOST_ROWS = 100


def write_document(document: Document, folder: Path) -> None:
    """`report.html`, and each table and figure as files of its own. Those of an earlier report go."""
    templates = Environment(loader=PackageLoader("fedids.reports", "."), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(document=document, most=_MOST_ROWS)
    with pruning_exports(folder / "report.html"):
        write_atomically(folder / "report.html", page)
    for part in document.parts():
        if isinstance(part, Table):
            _write(folder / "tables" / f"{part.name}.csv", _csv(part))
            _write(folder / "tables" / f"{part.name}.tex", latex(part))
        elif isinstance(part, Figure):
            _write(folder / "figures" / f"{part.name}.svg", part.svg)


def markdown(document: Document) -> str:
    """The verdict, the findings, and the tables that are not folded."""
    blocks = [
        f"# {_literal(document.title)}",
        _literal(document.verdict),
        _literal(document.about),
        "\n".join(f"- {_literal(line)}" for line in (*document.findings, *document.cautions)),
    ]
    notes_given = set()
    for section in document.sections:
        tables = [part for part in section.parts if isinstance(part, Table) and not part.folded]
        if tables:
            blocks.append(f"## {_literal(section.title)}")
        for table in tables:
            blocks += [f"### {_literal(table.title)}", _grid(table)]
            # A note that holds for several tables stands under the first.
            if table.note not in notes_given:
                blocks.append(_literal(table.note))
                notes_given.add(table.note)
    return "\n\n".join(block for block in blocks if block) + "\n"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())


def _csv(table: Table) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(zip(*_csv_columns(table), strict=True))
    return text.getvalue()


def _csv_columns(table: Table) -> Iterator[list[str | float | None]]:
    """Each with its heading first. A column of estimates is followed by one of their margins."""
    for column in zip(table.header, *table.rows, strict=True):
        values = [_csv_cell(cell) for cell in column]
        yield values
        margins = [cell.margin if isinstance(cell, Number) else None for cell in column[1:]]
        if any(margin is not None for margin in margins):
            yield [f"{values[0]} (95% margin)", *margins]


def _csv_cell(cell: Cell) -> str | float | None:
    return cell.value if isinstance(cell, Number) else inert(one_line(cell))


def _grid(table: Table) -> str:
    header, *rows = ([_literal(str(cell)) for cell in row] for row in (table.header, *table.rows))
    rule = ["--:" if numeric else "---" for numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def _literal(text: str) -> str:
    """Text that Markdown will not take for markup."""
    return re.sub(r"([\\`*\[\]<>|]|\b_)", r"\\\1", one_line(text))
