"""What a federation is compared with: each site alone, and all rows in one place."""

import logging
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.federation.coordinator.setup import Compared
from fedids.federation.coordinator.state import State
from fedids.federation.scoring import Scorable
from fedids.federation.simulation import Simulation
from fedids.federation.site.holding import Holding
from fedids.federation.site.rows import local_for
from fedids.recipes.network import NetworkSettings
from fedids.research.splits import pool
from fedids.runtime import cores

# A kind of model, as each site has it.
Models = dict[str, Mapping[str, Scorable]]


def train_baselines(holdings: Mapping[str, Holding], state: State, local: bool = True) -> Models:
    """The `pooled` model and, with `local`, each site's own. One that diverges is left out.

    They have the run's recipe, fields and classes, so only the rows differ.
    """
    everything = pool(holdings, state.plan.recipe, state.plan.fields)
    with ThreadPoolExecutor(cores()) as workers:
        pooled_job = workers.submit(_alone, "pooled", everything, Compared(state, len(holdings)))
        local_jobs = {}
        if local:
            for name, holding in holdings.items():
                local_jobs[name] = workers.submit(_alone, name, holding, Compared(state, 1))

    models: Models = {}
    own = {}
    for name, job in local_jobs.items():
        if detector := job.result():
            own[name] = detector
    if own:
        models["local"] = own
    if pooled := pooled_job.result():
        models["pooled"] = dict.fromkeys(holdings, pooled)
    return models


def train_matched(holdings: Mapping[str, Holding], state: State) -> Models:
    """A pooled model that takes as many steps, one after another, as an average site did.

    `pooled` sees as many rows as all sites together, and so takes that many times the steps. Until training has
    levelled off, it leads for that reason alone.
    """
    recipe = state.plan.recipe
    if isinstance(recipe.learner, NetworkSettings) and recipe.learner.local.epochs:
        rows = sum(record.rows_trained for record in state.history)
        turns = sum(record.sites for record in state.history)
        steps = math.ceil(rows / turns / recipe.learner.local.batch)
        recipe = recipe.changed(epochs=0, min_epochs=0, patience=0, round_patience=0, rounds=state.round)
        learnt = state.learnt.replace(values=state.learnt.values | {"steps": steps})
        state = state.replace(plan=state.plan.replace(recipe=recipe), learnt=learnt)
    matched = _alone("matched", pool(holdings, recipe, state.plan.fields), Compared(state, 1))
    return {"matched": dict.fromkeys(holdings, matched)} if matched else {}


def _alone(name: str, holding: Holding, compared: Compared) -> Detector | None:
    """The detector of a federation of one site, or None if that has no rows to learn from or fails."""
    plan = compared.state.plan
    if not len(local_for(plan.replace(fields=()), holding, plan.seed).train):
        return None
    try:
        simulation = Simulation({"alone": holding}, plan.recipe.alone(), plan.seed, compared=compared, threads=1)
        return simulation.run().hybrids["alone"]
    except InputError as error:
        logging.getLogger("fedids").warning("There is no baseline for %s. %s", name, error)
        return None
