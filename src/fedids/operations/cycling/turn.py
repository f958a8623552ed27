"""A site's part in one cycle, from its offer to the gate."""

import hashlib
import logging
import math
import secrets
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fedids import starter
from fedids.detection import runs
from fedids.errors import InputError
from fedids.federation.deployment.member import MEMBERSHIP, WORKING, Member, Membership, Result
from fedids.federation.deployment.timing import Rounds
from fedids.federation.fingerprints import LogStart
from fedids.federation.site.holding import Holding, hold_out
from fedids.federation.site.policy import Policy
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.federation.transport.flare.kits import Kit
from fedids.federation.transport.flare.offer import Declining, Offer
from fedids.flows.audit import announce
from fedids.flows.options import Reading
from fedids.flows.table import Flows
from fedids.operations.adapting.conversations import with_logged_flows
from fedids.operations.adapting.planted import screened_by
from fedids.operations.adapting.teaching import marked_in, reads_behaviour
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.cycling.recent import recent_flows
from fedids.operations.following.listing import Listing
from fedids.operations.storing import store
from fedids.packing import Stored
from fedids.recipes.schema import Recipe

# Each cycle draws this share of the rows afresh. Otherwise two cycles over the same logs, one of them without a site,
# would have sums that differ by exactly that site's part. Training on planted attacks draws its own sample.
_SHARE = 0.95
_DIARY = "cycles.safetensors"
log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Logs:
    """The options of `join --stay` that are about the site's flows."""

    data: Sequence[str]
    reading: Reading
    days: float = 7
    test_fraction: float = 0.2
    # The alert store. By default, the one in the run, once there is one.
    verdicts: Path | None = None

    def check(self) -> None:
        """The first cycle may be a day away, and a mistake should not wait for it."""
        if not 0 < self.days < math.inf:
            raise InputError(f"--days {self.days:g} must be above 0.")
        if not 0 <= self.test_fraction < 1:
            raise InputError(f"--test-fraction {self.test_fraction:g} must be at least 0 and below 1.")
        if self.reading.rules and not self.reading.rules.is_file():
            raise InputError(f"{self.reading.rules} does not exist. Check the path of --rules.")
        for source in self.data:
            # A live log is absent for a moment when it is rotated, but its earlier files are not.
            if not Path(source).exists() and not Listing(source).files(0, -1):
                raise InputError(f"{source} does not exist. Give the sensor's log, or its folder.")


class Diary(Stored):
    """What a site remembers from cycle to cycle."""

    # The same in every cycle, so that a table without times keeps test rows that the old detector has not seen.
    split_seed: int
    # The run that rows were last used for, since when, and the run that was last judged.
    used: str = ""
    used_at: float = 0
    judged: str = ""

    @classmethod
    def of(cls, out: Path) -> "Diary":
        path = out / WORKING / _DIARY
        return cls.load(path) if path.exists() else cls(split_seed=secrets.randbits(128))

    def noting(self, out: Path, **changes: object) -> "Diary":
        changed = self.replace(**changes)
        changed.save(out / WORKING / _DIARY, 0o600)
        return changed


@dataclass
class Turn:
    """The cycle's flows, and the verdicts that there were when they were read."""

    out: Path
    logs: Logs
    offer: Offer
    split_seed: int
    flows: Flows = field(init=False)
    marked: list[Verdict] = field(init=False)

    def __post_init__(self) -> None:
        logs = self.logs
        try:
            self.flows = recent_flows(logs.data, logs.reading, logs.days, whole_files=self.offer.recipe.private)
            self.marked = self._verdicts()
        except OSError as error:
            raise Declining(b"data", f"{error.filename} cannot be read: {error.strerror}.") from None
        except InputError as error:
            raise Declining(b"data", str(error)) from None

    @property
    def working(self) -> Path:
        """Its name is a digest, since the coordinator chooses the run's."""
        return self.out / WORKING / hashlib.sha256(self.offer.run.encode()).hexdigest()[:32]

    def member(self, kit: Kit, policy: Policy, rounds: Rounds, deliver: Callable[[Result], None]) -> Member:
        """After a restart it goes on with the cycle's secret, and its record of what it has helped to unmask."""
        working = self.working
        # Only the latest cycle has a folder.
        for other in set(working.parent.glob("*/")) - {working}:
            shutil.rmtree(other)
        working.mkdir(0o700, exist_ok=True)
        path = working / MEMBERSHIP
        known = Membership.load(path) if path.exists() else Membership(key=kit.public_key, secret=secrets.randbits(128))
        other_rows = bool(known.log and not known.log.begins(self.flows))
        known = known.replace(log=LogStart.of(self.flows))
        known.save(path, 0o600)
        audit = announce(kit.name, self.flows, self.offer.recipe.data.planted)

        def hold(recipe: Recipe) -> Holding:
            try:
                return self._holding(recipe, known.secret)
            except InputError as error:
                raise Declining(b"data", str(error)) from None

        return Member(kit, policy, self.flows, audit, working, known, rounds, hold, deliver, True, other_rows)

    def _holding(self, recipe: Recipe, secret: int) -> Holding:
        rng, test_fraction = np.random.default_rng([secret, 23]), self.logs.test_fraction
        if not recipe.data.planted:
            holding = hold_out(self.flows, recipe, test_fraction, self.split_seed)
            return holding.where(rng.random(len(self.flows)) < _SHARE)
        live, planting = runs.load_detector(self.out), Planting(self.logs.reading.home)
        screen = live if reads_behaviour(live) else runs.load_global(starter.RUN)
        unbiased = runs.load_global(self.out if reads_behaviour(live) else starter.RUN)
        self.marked = with_logged_flows(self.marked, self.flows, unbiased, planting.home)
        planting = screened_by(screen, self.marked, self.flows, planting, rng)
        return site_holding(self.flows, recipe, test_fraction, secret, planting=planting)

    def _verdicts(self) -> list[Verdict]:
        path = self.logs.verdicts or self.out / store.NAME
        if not path.exists():
            if self.logs.verdicts:
                log.warning("There is no alert store at %s yet, so there are no verdicts.", path)
            return []
        return marked_in(path)
