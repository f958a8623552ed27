"""A site's part in one run: what stands between a task and its rows, and what it has at the end."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fedids import migrations
from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.detection.figures import Audit, RunMetrics
from fedids.errors import InputError
from fedids.federation.coordinator.admission import outside_plan
from fedids.federation.coordinator.summary import plan_metrics
from fedids.federation.deployment.budget import check_affordable, ledger_for
from fedids.federation.deployment.timing import Rounds
from fedids.federation.fingerprints import LogStart
from fedids.federation.protocol.messages import Ask, Message, Personalise, Planned, Refusal
from fedids.federation.scoring import HeldOut, all_classes
from fedids.federation.site.holding import Holding
from fedids.federation.site.masking import Masking
from fedids.federation.site.policy import Guard, Policy
from fedids.federation.site.site import Site
from fedids.federation.transport.flare.kits import Kit
from fedids.federation.transport.flare.offer import Leaving, Offer
from fedids.flows.table import Flows
from fedids.learners.interface import Plan
from fedids.packing import Stored
from fedids.recipes.schema import Recipe
from fedids.reports.report import write_report
from fedids.wording import listed

log = logging.getLogger("fedids")

# A folder in the run for all that a restart needs.
WORKING = "unfinished"
MEMBERSHIP = "progress.safetensors"


class Membership(Stored):
    """Whose folder this is, and which run it belongs to."""

    key: str
    secret: int
    # The run and recipe that rows have been used for, and the log that they came from.
    run: str = ""
    recipe: Recipe | None = None
    log: LogStart | None = None
    # Once the site has trained, it takes no other run or log in this folder.
    trained: bool = False

    from_format_1 = migrations.membership


class Result(NamedTuple):
    """What a run leaves at a site."""

    recipe: Recipe
    shared: Detector
    hybrid: Detector
    metrics: RunMetrics
    holding: Holding

    def write(self, out: Path) -> None:
        hybrid = self.hybrid
        runs.write_run(out, self.recipe, self.shared, [hybrid], self.metrics, write_report, own_site=hybrid.site)


@dataclass
class Member:
    kit: Kit
    policy: Policy
    flows: Flows
    audit: Audit
    # Holds `membership`, and all else that a restart needs.
    working: Path
    membership: Membership
    rounds: Rounds
    # Splits the flows for a recipe.
    hold: Callable[[Recipe], Holding]
    # Called as soon as there is a result, so that the site has it whatever becomes of the coordinator.
    deliver: Callable[[Result], None]
    # Whether the run is one of many cycles.
    staying: bool = False
    # Whether a restart has found other flows than the run began with.
    other_rows: bool = False
    _accepted: tuple[tuple[str, Recipe], Guard] | None = None
    _notes: list[str] | None = None

    def accept(self, offer: Offer) -> Guard:
        """Tasks pass the policy, then masking, and only then reach the rows."""
        recipe = offer.recipe
        known = self.membership
        terms = (offer.run, offer.recipe)
        if known.trained and terms != (known.run, known.recipe):
            raise InputError(
                f"{self.working.parent} is part of another run. To join this one, choose a new folder for --out."
            )
        # A site that only redialled has its rows ready.
        if self._accepted and self._accepted[0] == terms:
            return self._accepted[1]
        if not known.run:
            check_affordable(self.kit.folder, self.policy, recipe)
        ledger = ledger_for(self.kit.folder, self.policy, recipe, None if self.staying else self.working)
        site = Site(self.kit.name, self.hold(recipe), known.secret, self.working, ledger)
        if self.other_rows:
            site.remember(site.state.replace(set_aside=None))
        masking = Masking(
            self.kit.name,
            lambda task: self._answer(site, offer, task),
            sites=len(self.kit.roster.sites),
            ledger=self.working / "unmasked.json",
            identity=self.kit.key,
            roster=self.kit.roster.keys,
            min_sites=self.policy.min_sites,
        )
        self._accepted = (terms, Guard(self.policy, recipe, masking.answer))
        self._notes = None
        return self._accepted[1]

    def _answer(self, site: Site, offer: Offer, task: Message) -> Message:
        if isinstance(task, Planned):
            self._begin(site, offer, task)
        reply = self.rounds.time(task, site.answer)
        if isinstance(task, Planned) and isinstance(reply, Refusal) and reply.reason == "fields":
            own = {item.key: item.name for item in self.flows.fields}
            missing = [f"{item.name} ({item.group})" for item in task.plan.fields if item.key not in own]
            raise Leaving(
                reply,
                f"The run needs {listed(missing)}, and {self.flows.source} ({self.flows.format}) has "
                f"{listed(own.values())}. Join a run from its start, or with the other sites' format.",
            )
        if isinstance(task, Personalise) and not isinstance(reply, Refusal):
            self.deliver(self._result(site, task))
        return reply

    def _begin(self, site: Site, offer: Offer, task: Planned) -> None:
        """Record that the rows are in use for this run, and say what of them goes unused."""
        trained = self.membership.trained or (isinstance(task, Ask) and task.question.round > 0)
        if (now := self.membership.replace(run=offer.run, recipe=offer.recipe, trained=trained)) != self.membership:
            now.save(self.working / MEMBERSHIP, 0o600)
            self.membership = now
        if self._notes is None:
            self._notes = self._unused(site.holding.flows.class_counts(), task.plan)
            for note in self._notes:
                log.warning(note)

    def _unused(self, counts: dict[str, int], plan: Plan) -> list[str]:
        if plan.recipe.needs_labels and not counts:
            return ["No flow here has a label, so this site teaches the model nothing. See --label and --rules."]
        if not (names := outside_plan(list(counts), plan)):
            return []
        remedy = "The next cycle takes them up." if self.staying else "To have them learnt, join a run from its start."
        return [
            f"The run's classes were agreed without this site, and lack {listed(names)}. Those "
            f"{sum(counts[name] for name in names):,} flows are not trained on, and are no part of the rounds' "
            f"validation accuracy. {remedy}"
        ]

    def _result(self, site: Site, task: Personalise) -> Result:
        assert site.detector
        shared = Detector.of(task.plan, task.model, task.calibration)
        metrics = plan_metrics(task.plan, self.rounds.records)
        metrics["depth"] = self.flows.depth
        metrics["data"] = {site.name: self.audit}
        notes = [*site.holding.notes, *(self._notes or ()), *site.detector.notes]
        metrics["sites"] = {site.name: {"rows": site.holding.sizes, "notes": notes}}
        metrics["own_site"] = site.name
        held_out = HeldOut({site.name: site.holding}, shared.fields, all_classes(shared, [site.holding.flows]))
        if len(held_out.rows[site.name]):
            for kind, detector in {"global": site.localised(shared), "hybrid": site.detector}.items():
                figures, _ = held_out.score({site.name: detector})
                # These compare a site with the others, which it cannot see.
                del figures["on_federation"], figures["site_macro_f1"], figures["unseen_detected"]
                metrics["models"][kind] = figures
        return Result(task.plan.recipe, shared, site.detector, metrics, site.holding)
