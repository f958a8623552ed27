"""The files of a followed log are read by turns, and each has its own header and count of lines."""

from typing import Any

from fedids.flows.options import Reading
from fedids.flows.parsing.delimited import Delimited
from fedids.flows.parsing.faults import Notes
from fedids.flows.parsing.merging import MOST_OPEN
from fedids.flows.parsing.parser import Parser
from fedids.flows.parsing.planning import Planner

ParserState = dict[str, Any]


class Parsers:
    """`current` parses the file whose turn it is, which is known by its `number`."""

    def __init__(self, source: str, reading: Reading, notes: Notes) -> None:
        self._reading = reading
        self._notes = notes
        self.number = 0
        self.current = self._new(source)
        # The other files, from the one that was read longest ago. After a restart only their states are known.
        self._others: dict[int, Parser | ParserState] = {}

    def turn_to(self, number: int, file: str) -> None:
        """If a new file brings no header, the last one still holds."""
        if number == self.number:
            if file != self.current.file:
                self.current = self._new(file, self.current.state())
            return
        last = self._others[self.number] = self.current
        known = self._others.pop(number, None)
        self.number = number
        self.current = known if isinstance(known, Parser) else self._new(file, known)
        if known is None and isinstance(layout := last.layout or last.inherited, Delimited):
            self.current.inherited = layout
        if len(self._others) > MOST_OPEN:
            del self._others[next(iter(self._others))]

    def state(self) -> dict[str, Any]:
        """The files mostly share one header, so of the others it holds only what differs from the current one."""
        own = self.current.state()
        others = []
        for number, known in self._others.items():
            state = known.state() if isinstance(known, Parser) else known
            others.append((number, {name: value for name, value in state.items() if value != own[name]}))
        return own | {"number": self.number, "others": others}

    def restore(self, state: dict[str, Any]) -> None:
        self.current = self._new(self.current.file, state)
        self.number = state.get("number", 0)
        own = self.current.state()
        self._others = {number: own | differences for number, differences in state.get("others", ())}

    def use(self, reading: Reading) -> None:
        """Go on from the same places, with other options."""
        self._reading = reading
        self.restore(self.state())

    def _new(self, file: str, state: ParserState | None = None) -> Parser:
        parser = Parser(file, Planner(self._reading), self._notes, live=True)
        if state:
            parser.restore(state)
        return parser
