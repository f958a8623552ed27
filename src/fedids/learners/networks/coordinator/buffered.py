"""Buffered asynchronous rounds (Nguyen et al. 2022): nobody waits for a slow site."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fedids.learners.interface import Sites
from fedids.learners.networks.coordinator.rounds import Answers, variate_change
from fedids.learners.networks.questions import TRAIN_STEP, Train
from fedids.learners.sums import Expected, Total
from fedids.packing import Arrays, Parcel

_VALIDATION = ("verdicts", "loss", "chosen")


class _Posted(NamedTuple):
    round: int
    task: Train


@dataclass
class Buffer:
    size: int
    busy: dict[str, _Posted] = field(default_factory=dict)

    def gather(self, sites: Sites, task: Train, idle: Mapping[str, int], expected: Expected) -> Answers:
        """Give these idle sites their task, and take the first `size` answers, the stale ones at a discount."""
        current = _Posted(sites.round, task)
        sites.post("train", Parcel.of(task), idle, TRAIN_STEP)
        self.busy |= dict.fromkeys(idle, current)

        total = Total.empty(expected)
        answered: dict[str, tuple[_Posted, Arrays]] = {}
        while self.busy and len(answered) < self.size:
            site, one = sites.collect(list(self.busy), expected)
            posted = self.busy.pop(site)
            total.left_out |= one.left_out
            if one.counted:
                answered[site] = posted, one.sums

        newest = max((posted for posted, _ in answered.values()), key=lambda posted: posted.round, default=current)
        change = None
        for site, (posted, sums) in answered.items():
            if (own := variate_change(posted.task, sums)) is not None:
                change = own if change is None else change + own
            if posted.round != newest.round:
                # Validation figures of different models must not be added up.
                sums = {name: array for name, array in sums.items() if name not in _VALIDATION}
            discount = np.float32((1 + current.round - posted.round) ** -0.5)
            total.add(site, sums | {"update": sums["update"] * discount}, expected)
        return Answers(total, newest.task, {site: posted.round for site, (posted, _) in answered.items()}, change)

    def drain(self, sites: Sites) -> None:
        """Wait out the tasks in flight, and count none of them."""
        for site in self.busy:
            sites.collect([site], Expected({}))
        self.busy.clear()
