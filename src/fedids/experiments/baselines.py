"""What a federation is compared with: each site alone, and all rows in one place."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from fedids.coordinator.state import State
from fedids.detection.detector import Detector
from fedids.experiments.simulation import Simulation
from fedids.experiments.splits import pool
from fedids.recipes.schema import Recipe
from fedids.runtime import cores
from fedids.site.holding import Holding
from fedids.site.view import View

# What only makes sense between sites goes back to its default.
_BETWEEN_SITES = (
    *("site_fraction", "weighting", "buffer", "top_k", "quantise", "hybrid", "aggregation", "epsilon"),
    *("update_clip", "update_noise", "screen", "norm_clip", "combiner", "buckets"),
)


def train_baselines(holdings: Mapping[str, Holding], state: State) -> tuple[dict[str, Detector], Detector]:
    """Local-only detectors for the sites that have rows to learn from, and the pooled one.

    All use the run's recipe, classes and encoder, so only the rows differ.
    """
    with ThreadPoolExecutor(cores()) as workers:
        pooled = workers.submit(train_pooled, holdings, state)
        local = {name: workers.submit(_alone, holding, state, state.steps) for name, holding in holdings.items()}
        detectors = {name: detector for name, job in local.items() if (detector := job.result())}
        return detectors, pooled.result()


def train_pooled(holdings: Mapping[str, Holding], state: State) -> Detector:
    """It takes as many steps as the sites together, up to `max_steps` a round."""
    recipe = state.plan.recipe
    together = max(state.steps, min(state.steps * len(holdings), recipe.max_steps))
    whole = _alone(pool(holdings, recipe, state.plan.fields), state, together)
    assert whole is not None
    return whole


def for_one_site(recipe: Recipe) -> Recipe:
    defaults = {key: Recipe.model_fields[key].default for key in _BETWEEN_SITES}
    return recipe.changed(**defaults, algorithm="fedavg", hybrid_steps=0)


def _alone(holding: Holding, state: State, steps: int) -> Detector | None:
    plan = state.plan.replace(recipe=for_one_site(state.plan.recipe))
    view = View(holding, plan, state.encoder, plan.seed)
    if not len(view.train):
        return None
    weights = view.learner.objective.network.initial(plan.seed)
    start = State(
        plan=plan,
        encoder=state.encoder,
        profile=state.profile,
        class_counts=view.train.class_counts(len(plan.classes)),
        steps=steps,
        weights=weights,
        good_weights=weights,
    )
    return Simulation({"alone": holding}, plan.recipe, plan.seed, threads=1).run(start=start).hybrids["alone"]
