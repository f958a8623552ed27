"""Standard output, whose reader may go away at any moment."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from fedids.operations.alerts.alert import Alert
from fedids.operations.detecting.scoring import Scored


class Printer(Protocol):
    # How many alerts it shows. 0 stands for all.
    top: int

    def start(self) -> None: ...

    def alerts(self, alerts: list[Alert]) -> None: ...

    def flows(self, scored: Scored) -> None: ...

    def finish(self, total: int | None) -> None: ...


class Screen:
    """When a reader such as `head` has had enough, printing stops and all other work can go on."""

    def __init__(self, printer: Printer) -> None:
        self._printer = printer
        self.top = printer.top
        self.closed = False

    @contextmanager
    def printing(self) -> Iterator[Printer]:
        try:
            yield self._printer
            sys.stdout.flush()
        except BrokenPipeError:
            self.closed = True
            # Python would complain again of what is still in its buffer.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
