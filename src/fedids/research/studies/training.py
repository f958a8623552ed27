"""Training and scoring one cell."""

import json
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedids.errors import InputError
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.protocol.agreement import check_classes
from fedids.federation.simulation import Outcome, Simulation
from fedids.federation.site.holding import Holding
from fedids.federation.training import OnRound
from fedids.packing import FORMAT
from fedids.research import results
from fedids.research.attacks.poisoning import Poison
from fedids.research.splits import pool
from fedids.research.studies import transfer
from fedids.research.studies.cells import Cell
from fedids.research.studies.costs import BATCH, latency
from fedids.research.studies.division import Division, in_four_families, thinned
from fedids.research.studies.figures import CellMetrics, FamilyScores
from fedids.research.studies.rivals import train_rivals
from fedids.research.studies.schema import Protocol
from fedids.research.studies.split_files import TARGET, split_file

Holdings = Mapping[str, Holding]


def run_cell(cell: Cell, threads: int, on_round: OnRound | None = None) -> dict[str, bytes]:
    """It gives the files to keep, by their names in the study's folder, with the cell's own last."""
    protocol = cell.arm.protocol
    whole = _sites(cell)
    sites = {name: thinned(_trainable(held, protocol), protocol.train_share, cell.seed) for name, held in whole.items()}
    if cell.trial:
        sites = {name: replace(holding, test=holding.validation) for name, holding in sites.items()}
    poison = Poison.parse(protocol.poison) if protocol.poison else None
    simulation = Simulation(sites, cell.recipe, cell.seed, poison, _slowness(cell, list(sites)), threads=threads)
    outcome = simulation.run(on_round=on_round)

    models = results.models_of(simulation, outcome)
    if not cell.trial:
        models |= train_rivals(protocol.baselines, sites, outcome)
    metrics: CellMetrics = {**results.simulation_metrics(simulation, outcome, models)}
    if not metrics["models"]:
        raise InputError("No labelled flow is left to score on. Use more data.")
    if cell.trial:
        return {cell.file: _as_json(cell, metrics)}

    # Families that are not trained on are still tested.
    tested = {name: replace(holding, test=whole[name].test) for name, holding in sites.items()}
    targets = {name: _target(cell, name) for name in cell.arm.targets}
    if targets or protocol.classes == "four-families":
        at_home = [(site.localised(outcome.shared), tested[name]) for name, site in outcome.sites.items()]
        metrics["home"] = transfer.family_scores(outcome.shared, at_home)
    site, hybrid = next(iter(outcome.hybrids.items()))
    metrics["latency"] = latency(hybrid, sites[site].flows.matrix(hybrid.fields, slice(BATCH)))
    metrics["threads"] = threads
    metrics["away"] = _away(cell, outcome, sites, targets)
    metrics["split"], split = _split_file(cell, tested, targets)
    return {metrics["split"]: split, cell.file: _as_json(cell, metrics)}


def _sites(cell: Cell) -> dict[str, Holding]:
    arm = cell.arm
    if cell.recipe.private:
        # Private sites do not name their classes, so the coordinator cannot check this.
        check_classes({label for name in arm.sources for label in cell.data[name].flows.class_counts()})
    if arm.protocol.deals:
        return _division(cell, arm.sources[0]).dealt()
    return {name: _division(cell, name).whole() for name in arm.sources}


def _target(cell: Cell, name: str) -> Holding:
    whole = _division(cell, name).whole()
    return replace(_trainable(whole, cell.arm.protocol), test=whole.test)


def _division(cell: Cell, name: str) -> Division:
    saved = cell.saved_splits.get(name)
    return Division(cell.data[name], cell.arm.protocol, cell.recipe, cell.seed, cell.fold, saved, cell.arm.attack)


def _trainable(holding: Holding, protocol: Protocol) -> Holding:
    return holding.where(in_four_families(holding.flows)) if protocol.classes == "four-families" else holding


def _slowness(cell: Cell, sites: list[str]) -> dict[str, float]:
    protocol = cell.arm.protocol
    shuffled = np.random.default_rng([cell.seed, 6]).permutation(sites).tolist()
    return dict.fromkeys(shuffled[: round(protocol.slow_fraction * len(sites))], protocol.slowness)


def _away(cell: Cell, outcome: Outcome, sites: Holdings, targets: Holdings) -> dict[str, dict[str, FamilyScores]]:
    if not targets:
        return {}
    run = Earlier(outcome.shared, cell.recipe)
    source = pool(sites, cell.recipe, outcome.shared.fields)
    shares = cell.arm.protocol.fine_tune
    return {name: transfer.carry(run, source, target, shares, cell.seed) for name, target in targets.items()}


def _split_file(cell: Cell, sites: Holdings, targets: Holdings) -> tuple[str, bytes]:
    stamps = {"" if cell.arm.protocol.deals else name: cell.data[name].stamp for name in cell.arm.sources}
    stamps |= {TARGET + name: cell.data[name].stamp for name in targets}
    return split_file({**sites, **{TARGET + name: holding for name, holding in targets.items()}}, stamps)


def _as_json(cell: Cell, metrics: CellMetrics) -> bytes:
    return json.dumps({"format": FORMAT, "cell": cell.definition, "metrics": metrics}, allow_nan=False).encode()
