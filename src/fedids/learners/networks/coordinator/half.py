"""The coordinator's half of a network."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedids.learners.interface import Beginning, Model, Plan, RoundResult, Sites
from fedids.learners.networks.coordinator import rounds
from fedids.learners.networks.coordinator.buffered import Buffer
from fedids.learners.networks.coordinator.screens import screened
from fedids.learners.networks.coordinator.start import first_state
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.questions import MEMBERS_STEP, TRAIN_STEP, Check, Members
from fedids.learners.networks.stored import Trained, network_of
from fedids.learners.scores import accuracy, empty_check
from fedids.learners.sums import Expected
from fedids.packing import Parcel

# A site stops being a member after this many rounds in a row without being counted.
_PATIENCE = 3


class NetworkCoordinator:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.settings = plan.recipe.network
        self._buffer = Buffer(self.settings.combining.buffer)

    def start(self, sites: Sites, beginning: Beginning) -> tuple[Parcel, Sequence[str]]:
        state, notes = first_state(self.plan, sites, beginning)
        return Parcel.of(state), notes

    def round(self, sites: Sites, state: Parcel) -> RoundResult:
        before = self._with_members(sites, state.open(NetworkState))
        rng = np.random.default_rng([self.plan.seed, sites.round])
        answers = self._gather(sites, before, rng)
        after, wrecked = rounds.advance(self.settings, before, answers, sites.round, rng)
        patience = self.settings.combining.round_patience
        last = sites.round == self.settings.rounds or 0 < patience <= after.rounds_since_least
        if wrecked or last:
            self._buffer.drain(sites)
        return RoundResult(Parcel.of(after), answers.total, wrecked, last, answers.rounds)

    def finish(self, sites: Sites, state: Parcel) -> tuple[Model | None, Sequence[str]]:
        """The last model, unless it is wrecked."""
        last = state.open(NetworkState)
        notes = []
        check = Parcel.of(Check(encoder=last.encoder, weights=last.weights))
        sums = sites.ask("check", check, Expected(empty_check(len(self.plan.classes), self.plan.recipe.private))).sums
        if rounds.judged(self.settings, last, last.version, last.weights, accuracy(sums)) is None:
            last = rounds.rolled_back(last, sites.round)
            notes.append(f"The last model was wrecked, so the detector is that of round {last.version}.")
        return Trained.of(self.plan, last.encoder, last.weights).model if last.version else None, notes

    def _gather(self, sites: Sites, state: NetworkState, rng: np.random.Generator) -> rounds.Answers:
        task = rounds.train_task(self.settings, state, sites.round)
        expected = rounds.expected_update(self.plan, state, network_of(self.plan, Encoder(**state.encoder)).trained)
        count = max(round(self.settings.combining.site_fraction * len(sites.names)), sites.fewest)
        # In asynchronous rounds, the sites that are still training take up places.
        idle = [i for i in rng.permutation(len(sites.names)) if sites.names[i] not in self._buffer.busy]
        places = max(count - (len(sites.names) - len(idle)), 0)
        drawn = [sites.names[i] for i in sorted(idle[:places])]
        among = _with_counted(sites, state, drawn)
        if self._buffer.size:
            return self._buffer.gather(sites, task, among, expected)

        total = sites.ask("train", Parcel.of(task), expected, among, TRAIN_STEP)
        total = screened(total, expected, self.settings.defence, rng, sites.suspects)
        counted = dict.fromkeys(total.counted, sites.round)
        return rounds.Answers(total, task, counted, rounds.variate_change(task, total.sums))

    def _with_members(self, sites: Sites, state: NetworkState) -> NetworkState:
        """Keep SCAFFOLD's variate equal to the weighted mean of the current members'."""
        if state.variate is None:
            return state
        members = [site for site in sites.names if sites.missed.get(site, 0) < _PATIENCE] or sites.names
        if tuple(members) == state.members:
            return state
        self._buffer.drain(sites)
        template = {"weight": np.zeros((), np.float32)}
        if self.plan.recipe.summing.hidden:
            # The old mean less the new would be the variate of the site that left, so hidden sites start afresh.
            state = rounds.afresh(state, sites.round - 1)
        else:
            template["variate"] = np.zeros_like(state.variate)

        expected = Expected(template, partial(rounds.objection, limit=self.settings.combining.weight_limit))
        content = Parcel.of(Members(encoder=state.encoder))
        total = sites.ask("members", content, expected, _with_counted(sites, state, members), MEMBERS_STEP)
        if (weight := total.sums["weight"]) <= 0:
            return state.replace(members=())
        variate = total.sums["variate"] / weight if "variate" in template else state.variate
        return state.replace(variate=variate, members=tuple(total.counted), members_weight=float(weight))


def _with_counted(sites: Sites, state: NetworkState, names: Sequence[str]) -> dict[str, int]:
    """Each site with the round whose state it is to go on from."""
    counted = {site: sites.counted.get(site, 0) for site in names}
    return {site: round if round > state.afresh_after else 0 for site, round in counted.items()}
