"""What a site's half carries from round to round.

A round's changes count only once a later question says that the round's answer was counted.
"""

from fedids.packing import Arrays, Parcel, Record


class Carried(Record):
    round: int = 0
    arrays: Arrays = {}


class Memory(Record):
    committed: Carried = Carried()
    pending: Carried | None = None
    # What holds whether or not an answer is counted.
    kept: Parcel = Parcel()

    def knows(self, counted: int) -> bool:
        return counted == 0 or self._left_by(counted) is not None

    def arrays_after(self, counted: int) -> Arrays:
        """What the round `counted` left: nothing if that is lost, or `counted` is 0."""
        found = self._left_by(counted) if counted else None
        return found.arrays if found else {}

    def settled(self, counted: int) -> "Memory":
        """Keep the state that the round `counted` left. If that is lost, or `counted` is 0, start afresh."""
        found = self._left_by(counted) if counted else None
        return self.replace(committed=found or Carried(round=counted), pending=None)

    def _left_by(self, round: int) -> Carried | None:
        return next((state for state in (self.pending, self.committed) if state and state.round == round), None)
