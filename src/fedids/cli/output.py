"""Messages, tables and the progress bar. Text from users' files is shown, never acted on."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from fedids.wording import printable


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar puts itself in its place.
        # A reader of the messages that has gone away must not stop the work.
        with suppress(OSError):
            print(printable(record.getMessage()), file=sys.stderr)


def percent(share: float | None, digits: int = 1) -> str:
    return "-" if share is None else f"{100 * share:.{digits}f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the figures after them right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for i, name in enumerate(header):
        table.add_column(name, justify="left" if i < text_columns else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    print(f"\n{printable(title)}")
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def round_progress() -> Iterator[Callable[[Any], None]]:
    """A function to call with the run's progress after each round. Off a terminal, it prints ten lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), TimeRemainingColumn(), "left"
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    bar = progress.add_task("", visible=False)

    def show(state: Any) -> None:
        last, rounds = state.last, state.rounds
        text = f"Round {state.round}/{rounds}, binary validation accuracy {percent(last.validation_accuracy)}"
        if last.validation_macro_f1 is not None:
            text += f", macro-F1 over all classes {percent(last.validation_macro_f1)}"
        progress.update(bar, description=text, completed=state.round, total=rounds, visible=True)
        if not console.is_terminal and state.round % max(1, rounds // 10) == 0:
            print(f"{text}, {last.seconds * (rounds - state.round):.0f} s left", file=sys.stderr)

    progress.start()
    try:
        yield show
    finally:
        if console.is_terminal:
            progress.stop()
