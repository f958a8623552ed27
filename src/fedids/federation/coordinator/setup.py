"""Before the first round: agree the plan, count the rows, and let the learner start."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedids import starter
from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.detection.profile import Profile
from fedids.errors import InputError
from fedids.federation.coordinator.admission import admitted
from fedids.federation.coordinator.asking import Line, RoundSites
from fedids.federation.coordinator.state import State
from fedids.federation.privacy.accounting import noise_for
from fedids.federation.protocol.agreement import agree
from fedids.federation.protocol.messages import Summarise
from fedids.federation.protocol.transport import Transport
from fedids.fields import ATTACK, CONTEXT, distinct_classes
from fedids.learners import grid
from fedids.learners.catalogue import learner_named
from fedids.learners.interface import Beginning, Plan
from fedids.learners.sums import Expected
from fedids.recipes.schema import Recipe

# Noise fills every empty bin, so a private count must stand this many deviations clear of it.
_CLEAR = 3.5


class Earlier(NamedTuple):
    """The run to go on from."""

    detector: Detector
    recipe: Recipe


class Compared(NamedTuple):
    """The run that a baseline is compared with, and how many of its sites the baseline stands for."""

    state: State
    sites: int


def make_plan(transport: Transport, recipe: Recipe, seed: int, earlier: Earlier | None) -> Plan:
    if (earlier := earlier or _implied(recipe)) is None:
        return agree(admitted(transport, recipe, None), recipe, seed)

    _check_inherited(recipe, earlier)
    old = earlier.detector
    described = admitted(transport, recipe, old.fields)
    known = next(iter(described.values())).replace(fields=old.fields, classes=old.classes, families=old.families)
    plan = agree({"the earlier run": known} | described, recipe, seed)
    return plan.replace(fields=old.fields, classes=distinct_classes(old.classes + plan.classes))


def first_state(line: Line, plan: Plan, earlier: Earlier | None = None, compared: Compared | None = None) -> State:
    template = {"classes": np.zeros(len(plan.classes), np.int64), "rows": np.zeros((), np.int64)}
    counts = line.require(Summarise(plan=plan, statistic="counts"), Expected(template)).sums
    if counts["rows"] <= 0:
        raise InputError("No site has flows to train on. An autoencoder needs normal or unlabelled ones.")
    beginning = Beginning(counts["classes"].clip(0), int(counts["rows"]))
    notes = _misspelt(plan, beginning.class_counts)

    if earlier := earlier or _implied(plan.recipe):
        profile = earlier.detector.calibration.profile
        beginning = _going_on(plan, beginning, earlier.detector, notes)
    elif compared:
        profile = compared.state.profile
        beginning = replace(beginning, compared_with=compared.state.learnt, stands_for=compared.sites)
    else:
        histogram = _histogram(line, plan)
        profile = Profile.of(histogram, plan.fields)._asdict()
        beginning = replace(beginning, histogram=histogram if plan.recipe.private else None)

    half = learner_named(plan.recipe.learner_name).coordinator(plan)
    learnt, more = half.start(RoundSites(line, plan, round=0), beginning)
    return State(plan=plan, profile=profile, class_counts=beginning.class_counts, notes=(*notes, *more), learnt=learnt)


def _implied(recipe: Recipe) -> Earlier | None:
    """The few thousand episodes that a site plants can refine a detector, but not make one."""
    return Earlier(runs.load_global(starter.RUN), runs.read_recipe(starter.RUN)) if recipe.data.planted else None


def _check_inherited(recipe: Recipe, earlier: Earlier) -> None:
    """An earlier run's model is taken as it is, so what shaped it cannot change."""
    now = recipe.flat()
    then = earlier.recipe.flat()
    if changed := [
        key
        for key in ("model", "planted", "features", *recipe.learner.inherited())
        if now[key] != then.get(key, now[key])
    ]:
        raise InputError(f"The earlier run differs in {', '.join(changed)}. Leave --recipe and these settings out.")
    if not recipe.data.host_context and any(item.group == CONTEXT for item in earlier.detector.fields):
        raise InputError("The earlier run uses host context, and this recipe does not. Train without --start-from.")
    if recipe.private and set(earlier.detector.classes) - {*recipe.data.class_names, "benign", ATTACK}:
        raise InputError("Under epsilon, classes come from class_names alone. List the earlier run's classes there.")


def _going_on(plan: Plan, beginning: Beginning, earlier: Detector, notes: list[str]) -> Beginning:
    counts = beginning.class_counts.copy()
    if plan.recipe.private:
        notes.append("Epsilon covers this run alone, and not what the earlier run learnt.")
    elif plan.recipe.needs_labels and (lacking := np.flatnonzero(counts[: len(earlier.classes)] == 0).tolist()):
        # Trained against and never for, such a class would be unlearnt. A count of -1 takes it out of the loss.
        counts[lacking] = -1
        names = ", ".join(earlier.classes[i] for i in lacking)
        notes.append(f"No site holds {names} now. The model keeps them from the earlier run, but they may fade.")
    return replace(beginning, class_counts=counts, earlier=earlier.model, earlier_classes=len(earlier.classes))


def _histogram(line: Line, plan: Plan) -> np.ndarray:
    nothing = np.zeros((0, len(plan.fields)), np.float32)
    zeros = grid.count(nothing, plan.fields, grid.COARSE if plan.recipe.private else grid.FINE)
    task = Summarise(plan=plan, statistic="histogram")
    expected = Expected({"histogram": zeros})
    if not plan.recipe.private:
        # It only gives the usual values, so a run can do without it.
        return line.insist(task, expected).sums["histogram"]
    total = line.require(task, expected)
    deviation = noise_for(plan.recipe).histogram * (len(plan.fields) * len(total.counted)) ** 0.5
    return np.where(total.sums["histogram"] > _CLEAR * deviation, total.sums["histogram"], 0)


def _misspelt(plan: Plan, class_counts: np.ndarray) -> list[str]:
    empty = [name for name, count in zip(plan.classes, class_counts, strict=True) if not count and name != ATTACK]
    if not empty or not plan.recipe.data.class_names or plan.recipe.private:
        return []
    return [f"No site has training flows of {', '.join(empty)}. Check the spelling in class_names."]
