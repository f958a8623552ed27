"""A site's machine: check the connection and the data, answer tasks, and keep this site's own detector."""

import fcntl
import logging
import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fedids.coordinator.state import RoundRecord, State
from fedids.coordinator.summary import run_metrics
from fedids.detection import runs
from fedids.detection.metrics import Metrics
from fedids.detection.tally import accuracy
from fedids.errors import InputError
from fedids.experiments.scoring import Exam, all_classes
from fedids.experiments.simulation import site_secret
from fedids.flows.audit import audit
from fedids.flows.read import Reading, read_flows
from fedids.flows.table import Flows
from fedids.models.network import network_for
from fedids.packing import Stored
from fedids.privacy.accounting import Ledger, epsilon_of, noise_for, planned_cost
from fedids.protocol.messages import Message, Personalise, Planned, Refusal, Sums, Train
from fedids.recipes.schema import Recipe
from fedids.site.holding import hold_out
from fedids.site.masking import Masking
from fedids.site.policy import POLICY, Guard, Policy, SentLog, load_policy
from fedids.site.site import Site
from fedids.transport.flare.kits import COORDINATOR, KEY, Kit, load_kit
from fedids.transport.flare.offer import Offer
from fedids.transport.flare.site_end import Leaving, SiteEnd
from fedids.web.report import write_report

log = logging.getLogger("fedids")

# A folder in the run for all that a restart needs. It goes when the run is finished.
_WORKING = "unfinished"
_PROGRESS, _SPENDING = "progress.safetensors", "privacy.safetensors"


class Progress(Stored):
    key: str
    secret: int
    # The run and recipe that rows have been used for. Once the site has trained, it takes no other in this folder.
    run: str = ""
    trained: bool = False


def join(
    kit_folder: Path,
    data: Sequence[str],
    out: Path,
    reading: Reading,
    test_fraction: float,
    seed: int | None = None,
    on_round: Callable[[State], None] = lambda state: None,
) -> Metrics:
    """Goes on with `out` if an earlier join left it unfinished."""
    kit, path = load_kit(kit_folder), out / _WORKING / _PROGRESS
    if kit.name == COORDINATOR:
        raise InputError(f"{kit_folder} is the coordinator's kit. Give a site's, or use `coordinate`.")
    policy = load_policy(kit_folder / POLICY)
    if not path.exists():
        runs.check_free(out)
    secret = secrets.randbits(128) if seed is None else site_secret(seed, kit.name)
    progress = Progress.load(path) if path.exists() else Progress(key=kit.public_key, secret=secret)
    if progress.key != kit.public_key:
        raise InputError(f"{out} belongs to another kit. Choose a new folder for --out.")
    with (kit_folder / KEY).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another join is using {kit_folder}. Stop that one first.") from None
        with SiteEnd(kit, policy) as end:
            end.check()
            flows = read_flows(list(data), reading)
            about: Metrics = {"depth": reading.classes, "data": {kit.name: audit(flows, thorough=False)}}
            log.info("%s: %s flows, %s, %d classes.", kit.name, f"{len(flows):,}", flows.format, len(flows.classes))
            for note in dict.fromkeys((*flows.notes, *about["data"][kit.name]["findings"])):
                log.warning("  %s", note)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            progress.save(path, 0o600)
            member = _Member(kit, policy, flows, test_fraction, out, about, progress, _Rounds(end, on_round))
            end.serve(lambda offer: member.accept(offer).answer, SentLog(out / "sent.jsonl"))
    shutil.rmtree(path.parent)
    if not (out / runs.MANIFEST).exists():
        raise InputError(
            f"The run finished before {kit.name} had built its detector. "
            "Ask for the coordinator's run, and build it from that with `fedids adapt`."
        )
    return runs.read_metrics(out)


@dataclass
class _Rounds:
    """The rounds as this site saw them since it last started. Each lasts until the next task for its rows."""

    end: SiteEnd
    on_round: Callable[[State], None]
    records: list[RoundRecord] = field(default_factory=list)
    _close: Callable[[], RoundRecord] | None = None

    def time(self, task: Message, answer: Callable[[Message], Message]) -> Message:
        if self._close:
            self.records.append(self._close())
        began, up, down, self._close = time.monotonic(), self.end.bytes_up, self.end.bytes_down, None
        reply = answer(task)
        if isinstance(task, Train) and isinstance(reply, Sums):
            self._close = lambda: RoundRecord(
                round=task.round,
                seconds=time.monotonic() - began,
                clock=time.monotonic(),
                rows_trained=int(reply.sums["rows"]),
                bytes_up=self.end.bytes_up - up,
                bytes_down=self.end.bytes_down - down,
                sites=1,
                left_out={},
                validation_accuracy=accuracy(reply.sums),
                validation_macro_f1=None,
                validation_loss=None,
                rolled_back=False,
            )
            self.on_round(_state(task, [self.records[-1] if self.records else self._close()]).replace(round=task.round))
        return reply


def _state(task: Train | Personalise, history: Sequence[RoundRecord]) -> State:
    """As much of the coordinator's state as a task shows."""
    known = {name: getattr(task, name) for name in ("plan", "encoder", "class_counts", "weights")}
    return State(**known, profile={}, steps=0, good_weights=task.weights, history=tuple(history))


@dataclass
class _Member:
    kit: Kit
    policy: Policy
    flows: Flows
    test_fraction: float
    out: Path
    # What the run's metrics say about the data.
    about: Metrics
    progress: Progress
    rounds: _Rounds

    def accept(self, offer: Offer) -> Guard:
        """Tasks pass the policy, then masking, and only then reach the rows."""
        recipe, working = offer.recipe, self.out / _WORKING
        run = f"{offer.run} {recipe.model_dump_json()}"
        if self.progress.trained and run != self.progress.run:
            raise InputError(f"{self.out} is part of another run. To join this one, choose a new folder for --out.")
        # Models are looked up by name among this site's own. An unknown one fails here.
        network_for(recipe, 1, 2)
        if recipe.needs_labels and not self.flows.class_counts():
            log.warning("No flow here has a label, so this site teaches the model nothing. See --label and --rules.")
        holding = hold_out(self.flows, recipe, self.test_fraction, self.progress.secret)
        site = Site(self.kit.name, holding, self.progress.secret, working, self._ledger(recipe))
        masking = Masking(
            self.kit.name,
            lambda task: self._answer(site, run, task),
            ledger=working / "unmasked.json",
            identity=self.kit.key,
            roster=self.kit.roster.keys,
            min_sites=self.policy.min_sites,
        )
        return Guard(self.policy, recipe, masking.answer)

    def _ledger(self, recipe: Recipe) -> Ledger | None:
        """A policy's budget is for all runs, so its ledger is in the kit. Otherwise the budget is the recipe's."""
        if not self.policy.epsilon:
            return Ledger(recipe.epsilon, recipe.delta, self.out / _WORKING / _SPENDING) if recipe.epsilon else None
        ledger = Ledger(self.policy.epsilon, self.policy.delta, self.kit.folder / _SPENDING)
        after = epsilon_of(ledger.spending.total() + planned_cost(recipe, noise_for(recipe)), ledger.delta)
        if after > ledger.epsilon and not self.progress.run:
            raise InputError(
                f"This run would bring the site's epsilon to {after:.2f}, and {self.kit.folder / POLICY} allows "
                f"{ledger.epsilon:g}. Ask for a smaller epsilon, or raise the budget."
            )
        return ledger

    def _answer(self, site: Site, run: str, task: Message) -> Message:
        now = self.progress.replace(run=run, trained=self.progress.trained or isinstance(task, Train))
        if isinstance(task, Planned) and now != self.progress:
            now.save(self.out / _WORKING / _PROGRESS, 0o600)
            self.progress = now
        reply = self.rounds.time(task, site.answer)
        if isinstance(task, Planned) and isinstance(reply, Refusal) and reply.reason == "fields":
            own = {item.key: item.name for item in self.flows.fields}
            missing = [f"{item.name} ({item.group})" for item in task.plan.fields if item.key not in own]
            raise Leaving(
                reply,
                f"The run needs {', '.join(missing[:8])}, and {self.flows.source} ({self.flows.format}) has "
                f"{', '.join(list(own.values())[:8])}. Join a run from its start, or with the other sites' format.",
            )
        if isinstance(task, Personalise):
            self._write(site, task)
        return reply

    def _write(self, site: Site, task: Personalise) -> None:
        """At once, so that the site has its detector whatever becomes of the coordinator."""
        if not (site.detector and site.view):
            return
        shared = task.plan.detector(task.encoder, task.weights, task.calibration)
        result = run_metrics(_state(task, self.rounds.records), shared) | self.about
        rows = dict(zip(("train", "validation", "test"), map(len, site.holding.parts), strict=True))
        result["sites"] = {site.name: {"rows": rows, "notes": [*site.holding.notes, *site.detector.notes]}}
        result["notes"].append("These figures are of this site alone.")
        exam = Exam({site.name: site.holding}, shared.fields, all_classes(shared, [self.flows]))
        if len(exam.rows[site.name]):
            for kind, detector in (
                ("global", site.view.detector(task.weights, task.calibration)),
                ("hybrid", site.detector),
            ):
                figures, _ = exam.sit({site.name: detector})
                others = "on_federation", "site_macro_f1", "unseen_detected"
                result["models"][kind] = {key: value for key, value in figures.items() if key not in others}
        runs.write_run(self.out, shared, [site.detector], result, own_site=site.name)
        write_report(self.out, result, shared.recipe)
