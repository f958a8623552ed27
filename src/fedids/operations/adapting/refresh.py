"""From a run on disk to an adapted one, in a new folder or in place."""

import logging
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.detection.figures import RunMetrics
from fedids.errors import InputError
from fedids.federation.scoring import HeldOut, all_classes
from fedids.federation.site.unlabelled.holding import Planting
from fedids.fields import Depth
from fedids.files import locked
from fedids.flows.table import Flows
from fedids.operations.adapting import gate
from fedids.operations.adapting.adapt import Candidate, Start, all_normal, candidate
from fedids.operations.adapting.planted import planted_candidate
from fedids.operations.adapting.teaching import as_lessons, marked_in
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.cycling.history import keep_copy
from fedids.reports.report import write_report

log = logging.getLogger("fedids")


@dataclass(frozen=True)
class Refresh:
    """The arguments of `fedids.adapt`, which documents them."""

    run: Path
    site: str
    # Reads the site's flows, with their labels at the depth that the run was trained on.
    flows_at: Callable[[Depth], Flows]
    out: Path | None = None
    replace: Path | None = None
    verdicts: Path | None = None
    normal: bool = False
    force: bool = False
    seed: int = 0
    home: tuple[str, ...] = ()

    def carry_out(self) -> tuple[RunMetrics, Detector, Detector]:
        """The metrics, the global detector, and the site's hybrid: the new one if it was taken, else the old."""
        site = runs.check_site_name(self.site)
        with self._claim():
            earlier, recipe, shared = (
                runs.read_metrics(self.run),
                runs.read_recipe(self.run),
                runs.load_global(self.run),
            )
            first = site_detector(self.run, site)
            old = site_detector(self.replace, site) if self.replace else first
            flows = self.flows_at(earlier.get("depth", "category"))
            start = Start(first, recipe, class_counts(earlier, first.classes))
            marked = _marked(self.verdicts)
            if recipe.data.planted:
                # From the global detector each time, so that trees do not pile up night after night.
                start, planting = Start(shared, recipe, start.class_counts), Planting(self.home, normal=self.normal)
                tried = planted_candidate(start, old, site, flows, marked, planting, self.seed)
            else:
                flows = all_normal(flows) if self.normal else flows
                tried = candidate(start, old, site, flows, as_lessons(marked, first), self.seed)
            tried = replace(tried, checks=gate.weighed(tried.checks))
            for note in tried.detector.notes:
                log.warning("%s: %s", site, note)

            taken = tried.passed or self.force
            hybrid = tried.detector if taken else old.replace(site=site)
            metrics = adapted_metrics(earlier, shared, hybrid, tried, taken)
            if self.replace and taken:
                log.info("The old run is kept in %s.", keep_copy(self.replace))
            if folder := self.out or (self.replace if taken else None):
                runs.write_run(folder, recipe, shared, [hybrid], metrics, write_report, own_site=site)
        return metrics, shared, hybrid

    def _claim(self) -> AbstractContextManager[None]:
        """Only a site's own run is replaced, and a folder is written by one process at a time."""
        if self.out and self.replace:
            raise InputError("Give --out or --replace, not both.")
        if self.replace is None:
            return runs.claimed(self.out) if self.out else nullcontext()
        if runs.read_manifest(self.replace)["own_site"] != self.site:
            raise InputError(
                f"{self.replace} is not {self.site}'s own run. Make one with --out, and give that to --replace."
            )
        return locked(self.replace, f"{self.replace} is being adapted by another process. Wait for it to end.")


def site_detector(run: Path, site: str) -> Detector:
    """The site's hybrid, or the global detector for a site that is new."""
    return runs.load_detector(run, site) if site in runs.read_manifest(run)["sites"] else runs.load_global(run)


def _marked(store: Path | None) -> list[Verdict]:
    marked = marked_in(store) if store else []
    if store and not marked:
        log.warning("No alert in %s is marked, so there are no verdicts. Mark some with `fedids dashboard`.", store)
    return marked


def class_counts(metrics: RunMetrics, classes: tuple[str, ...]) -> np.ndarray:
    """The federation's training rows by class. A deployed run does not know them, and then all count alike."""
    counts = metrics.get("class_counts") or sum(
        (Counter(site.get("classes", {})) for site in metrics.get("sites", {}).values()), Counter()
    )
    return np.array([counts.get(name, 0) for name in classes])


def adapted_metrics(
    earlier: RunMetrics, shared: Detector, hybrid: Detector, tried: Candidate, taken: bool
) -> RunMetrics:
    site = hybrid.site or ""
    held_out = HeldOut({site: tried.holding}, shared.fields, all_classes(shared, [tried.holding.flows]))
    metrics: RunMetrics = {
        "seed": earlier["seed"],
        "classes": earlier["classes"],
        "features": earlier["features"],
        "planted": earlier.get("planted", False),
        "privacy": earlier["privacy"],
        "rounds": earlier["rounds"],
        "models": {},
        "sites": {site: {**held_out.about(site), "notes": list(tried.detector.notes), "models": {}}},
        "suspects": [],
        "notes": ["The rounds and the privacy figure are those of the run that this one was adapted from."],
        "class_counts": dict(zip(shared.classes, class_counts(earlier, shared.classes).tolist(), strict=True)),
        "own_site": site,
        "adapted_on": tried.holding.flows.source,
        "gate": gate.figures(tried.checks, tried.passed, taken),
    }
    if "depth" in earlier:
        metrics["depth"] = earlier["depth"]
    if len(held_out.rows[site]) and hybrid.fields == shared.fields:
        for kind, detector in {"global": shared, "hybrid": hybrid}.items():
            metrics["models"][kind], by_site = held_out.score({site: detector})
            metrics["sites"][site]["models"][kind] = by_site[site]
    return metrics
