"""What the coordinator tells a site before any task, and what a site may say against it."""

from fedids.errors import InputError
from fedids.federation.protocol.messages import Message, Refusal
from fedids.recipes.schema import Recipe

# All that a site may say when it declines, and how the coordinator puts it.
DECLINES = {
    b"policy": "its policy refuses this run",
    b"pace": "its policy allows no new cycle yet",
    b"parts": "it lacks a part that the recipe names; its operator must name that module with --module",
    b"budget": "its privacy budget does not cover this run",
    b"roster": "its roster differs from the run's; send it the current roster.json",
    b"data": "it cannot use its logs; its own log says why",
    b"fields": "it lacks the run's fields",
    b"offer": "it cannot read the offer; its fedids may lack one of the recipe's settings",
}


class Offer(Message):
    # Random, and the same after a resume. Each cycle is a run of its own.
    run: str
    recipe: Recipe
    # No round starts with fewer sites.
    quorum: int
    # Name to public key. A site only checks this against the roster in its own kit.
    sites: dict[str, str]
    # Counted from 1, or 0 for a federation that trains once.
    cycle: int = 0


class Interrupted(InputError):
    """Ends a site's part in one run. A site that stays is there for the next."""


class Declining(Interrupted):
    """The site's own decision. `reason` is a key of DECLINES, and only that leaves the site."""

    def __init__(self, reason: bytes, message: str):
        super().__init__(message)
        self.reason = reason


class Leaving(Interrupted):
    """The site cannot go on with a run that it accepted, and sends one last refusal."""

    def __init__(self, refusal: Refusal, message: str):
        super().__init__(message)
        self.refusal = refusal


class LeftOut(Interrupted):
    """The coordinator goes on without this site."""
