"""From a site's sensor log to labelled rows: its own flows, planted attacks and their harmless look-alikes."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fedids import starter
from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.federation.site.holding import Holding, hold_out, parts_of
from fedids.federation.site.unlabelled.survey import UNSURE_MARGIN, Survey, survey
from fedids.federation.site.unlabelled.suspects import cleared, suspects
from fedids.fields import ATTACK, UNLABELLED
from fedids.flows.context.behaviour.events import events_of
from fedids.flows.context.behaviour.fields import COLUMN, FIELDS
from fedids.flows.context.enrichers import can_enrich
from fedids.flows.formats.suricata import SURICATA
from fedids.flows.planting import sensors
from fedids.flows.planting.classes import CLASSES, PLANTED
from fedids.flows.planting.plant import Hosts, plant
from fedids.flows.table import Flows
from fedids.recipes.schema import Recipe

# Episodes are planted among about so many of the site's flows, which come from as many hosts as that allows.
_MOST_BACKGROUND = 1_000_000
# A site's own flows that resemble attacks are few beside the planted ones, so each is learnt up to this many times.
_MOST_COPIES = 20
_KEPT = {"src": pl.String, "dst": pl.String, "proto": pl.String, "dst_port": pl.Int32, "end": pl.Float64}


@dataclass(frozen=True)
class Planting:
    home: tuple[str, ...] = ()
    # It says what looks like an attack already. None is the starter detector.
    screen: Detector | None = None
    # The screen as the operator's verdicts have corrected it. What it has mostly stopped alerting on is harmless.
    corrected: Detector | None = None
    # The operator vouches that no unlabelled flow is an attack, so nothing is set aside.
    normal: bool = False
    episodes: int = 2000


@dataclass(frozen=True, eq=False)
class PlantedHolding(Holding):
    # The behaviour fields of the flows that were set aside and that the screen alerts on.
    suspect_values: np.ndarray = field(kw_only=True)


def site_holding(
    flows: Flows,
    recipe: Recipe,
    test_fraction: float,
    seed: int,
    planting: Planting | None = None,
) -> Holding:
    """The rows that the recipe learns from."""
    if not recipe.data.planted:
        return hold_out(flows, recipe, test_fraction, seed)
    planting = planting or Planting()
    planting = replace(planting, screen=planting.screen or runs.load_global(starter.RUN))
    return planted_holding(flows, recipe, test_fraction, seed, planting)


def planted_holding(
    flows: Flows, recipe: Recipe, test_fraction: float, seed: int, planting: Planting
) -> PlantedHolding:
    """The site's own flows are split by time, and the planted ones by episode. With no screen, none is set aside."""
    rng, about, screen = np.random.default_rng([seed, 17]), _about(flows), planting.screen
    given = flows.labels_as(CLASSES, other=len(CLASSES))
    found = survey(about, given > 0, screen, planting.home, rng)
    if np.isnan(found.values[:, COLUMN["flows"]]).all():
        raise InputError(f"{flows.source} has no flow with both addresses and a time. Give a sensor's whole log.")
    own, given = about.select(list(_KEPT))[found.rows], given[found.rows]
    threshold = screen.calibration.threshold if screen else np.inf
    # A known attack without a class of ours, such as one that Suricata alerted on, keeps the class that it shows.
    shown = found.kinds.replace_strict({name: label for label, name in enumerate(CLASSES)}, default=len(CLASSES))
    given = np.where((given == len(CLASSES)) & (found.margins > 0), shown.to_numpy(), given).astype(given.dtype)
    vouched = (given <= 0) if planting.normal else (given == 0) & _vouches(flows)
    if planting.corrected:
        vouched |= cleared(own, found.margins > threshold, planting.corrected.alerts(found.values))
    suspect, notes = suspects(own, found, threshold, vouched)
    taken = found.sampled & (~suspect | (given > 0))

    background = _background(about, own, found, taken & (given <= 0), rng)
    planted = plant(Hosts(background), planting.episodes, rng)
    sensors.as_seen_by(planted.values, background)
    values = np.concatenate([found.values[taken], planted.values])
    labels = np.concatenate([given[taken].clip(0), planted.labels])
    sensors.as_seen_by_others(values[taken.sum() :], rng)

    # Episodes were planted in random order.
    places = np.concatenate([_places(given[taken] > 0), planted.episodes / planting.episodes])
    parts = parts_of(places, recipe, test_fraction, fold=None)
    parts[sensors.without_evidence(values, labels)] = -1
    classes = (*CLASSES, ATTACK) if labels.max() == len(CLASSES) else CLASSES
    described = pl.concat([own.filter(taken), own.clear(len(planted.labels))])
    summary = (
        f"It learns from {taken.sum():,} of its {len(flows):,} flows, and from {planting.episodes:,} synthetic "
        "episodes planted among them: attacks and harmless look-alikes."
    )
    if not taken.any():
        summary += " So nothing of this site is learnt, and the starter serves it as well. Give a log with more hosts."
    train, validation, test = (np.flatnonzero(parts == part).astype(np.int32) for part in range(3))
    hard = np.flatnonzero((found.margins[taken] > UNSURE_MARGIN) & (given[taken] <= 0))
    hard = np.intersect1d(hard, train).astype(np.int32)
    copies = np.clip(len(planted.labels) // max(len(hard), 1), 1, _MOST_COPIES)
    train = np.sort(np.concatenate([train, hard.repeat(copies - 1)]))
    table = Flows(flows.source, PLANTED, FIELDS, values, labels, classes, about=described)
    alerting = found.values[suspect & (found.margins > threshold)]
    return PlantedHolding(table, train, validation, test, (summary, *notes), suspect_values=alerting)


def _about(flows: Flows) -> pl.DataFrame:
    if not can_enrich(flows.about):
        raise InputError(
            f"{flows.source} ({flows.format}) lacks addresses or times, so attacks cannot be planted in it. "
            "Give a sensor's log, or train on labels with --set planted=false."
        )
    return flows.about.with_columns(
        (pl.col(name) if name in flows.about else pl.lit(None)).cast(kind, strict=False).alias(name)
        for name, kind in _KEPT.items()
    )


def _vouches(flows: Flows) -> bool:
    """Whether `benign` is somebody's judgement. Where every flow has a label, it only means that nothing was found."""
    return flows.format != SURICATA.name and bool((flows.labels == UNLABELLED).any())


def _background(
    about: pl.DataFrame, own: pl.DataFrame, found: Survey, normal: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The events of inside hosts whose traffic is taken to be normal."""
    hosts = own["src"].filter(normal & (found.values[:, COLUMN["src_inside"]] == 1)).unique().sort()
    hosts = hosts.gather(rng.permutation(len(hosts))[: len(hosts) * _MOST_BACKGROUND // len(about) + 1])
    return events_of(about.filter(pl.col("src").is_in(hosts.implode())).head(2 * _MOST_BACKGROUND))[1]


def _places(attack: np.ndarray) -> np.ndarray:
    """From 0 to 1 in the order of time. Known attacks are counted on their own, so that every part has some."""
    places = np.empty(len(attack))
    for members in (attack, ~attack):
        places[members] = np.arange(members.sum()) / max(members.sum(), 1)
    return places
