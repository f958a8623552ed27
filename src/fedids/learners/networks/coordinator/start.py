"""Before a network's first round: fit the encoder from summed statistics, and choose the first weights."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from fedids.learners.interface import Beginning, Plan, Sites
from fedids.learners.networks.coordinator.state import NetworkState
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.encoding.fitting import fit_encoder
from fedids.learners.networks.encoding.statistics import STATISTICS, Ask, Sample
from fedids.learners.networks.network import Network
from fedids.learners.networks.questions import Statistic
from fedids.learners.networks.stored import Trained, network_of
from fedids.learners.sums import Expected
from fedids.packing import Arrays, Parcel
from fedids.recipes.combiners import FEWEST_TO_DEFEND, ByRank


def first_state(plan: Plan, sites: Sites, beginning: Beginning) -> tuple[NetworkState, list[str]]:
    settings = plan.recipe.network
    ask = _asker(plan, sites)
    earlier = beginning.earlier.open(Trained) if beginning.earlier else None
    compared = beginning.compared_with.open(NetworkState) if beginning.compared_with else None
    if source := earlier or compared:
        encoder = Encoder(**source.encoder)
    else:
        encoder = fit_encoder(settings.inputs, plan.fields, ask, beginning.histogram)

    class_counts = beginning.class_counts
    rows = beginning.rows
    notes = _idle_parts(plan, encoder, len(sites.names))
    if encoder.fences is not None:
        inside = ask("counts", encoder)
        notes.append(_outlier_note(plan.classes, beginning, inside))
        class_counts = np.where(class_counts < 0, class_counts, inside["classes"])
        rows = int(inside["rows"])

    if compared:
        # A pooled model takes as many steps as the sites together.
        least = compared.steps
        wanted = compared.steps * beginning.stands_for
    else:
        # On large data, enough steps to pass over an average site's rows twice.
        least = settings.local.steps
        wanted = -(-2 * rows // (len(sites.names) * settings.rounds * settings.local.batch))
    network = network_of(plan, encoder)
    weights = _grown(earlier, network) if earlier else network.initial(plan.seed)
    state = NetworkState(
        encoder=encoder.arrays(),
        class_counts=class_counts,
        steps=least if plan.recipe.private else max(least, min(wanted, settings.local.max_steps)),
        weights=weights,
        good_weights=weights,
        variate=np.zeros(network.trained, np.float32) if settings.combining.algorithm == "scaffold" else None,
    )
    return state, notes


def _asker(plan: Plan, sites: Sites) -> Ask:
    def ask(statistic: str, encoder: Encoder, **arguments: np.ndarray) -> Arrays:
        empty = STATISTICS[statistic](Sample.empty(plan.fields, len(plan.classes), encoder), **arguments)
        content = Parcel.of(Statistic(encoder=encoder.arrays(), arguments=arguments))
        return sites.ask(statistic, content, Expected(empty)).sums

    return ask


def _idle_parts(plan: Plan, encoder: Encoder, sites: int) -> list[str]:
    """Notes on what these sites give no effect. More may join a deployment, so nothing is refused."""
    settings = plan.recipe.network
    notes = []
    if not encoder.slope.any() and encoder.indicator is None:
        cause = "stands clear of the noise" if plan.recipe.private else "varies"
        notes.append(f"No field {cause} in the training flows, so every flow gets the same score. Train on more flows.")
    defence = settings.defence
    defends = defence.screen != "none" or defence.norm_clip or isinstance(defence.combiner, ByRank)
    if defends and round(settings.combining.site_fraction * sites) < FEWEST_TO_DEFEND:
        notes.append("A round with fewer than three sites has no defence: their updates are simply averaged.")
    return notes


def _outlier_note(classes: Sequence[str], before: Beginning, after: Arrays) -> str:
    counts = zip(classes, before.class_counts, after["classes"], strict=True)
    losses = "".join(f"; {name} {1 - kept / had:.0%}" for name, had, kept in counts if had > 0)
    return f"Outlier removal took {1 - after['rows'] / before.rows:.0%} of the training rows{losses}."


def _grown(earlier: Trained, network: Network) -> np.ndarray:
    """The earlier weights, with zeros in the output units of new classes."""
    weights = np.zeros(network.size, np.float32)
    sources = chain(*earlier.network.split(earlier.weights))
    for source, target in zip(sources, chain(*network.split(weights)), strict=True):
        target[tuple(map(slice, source.shape))] = source
    return weights
