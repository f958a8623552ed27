"""Opening, scoring and exporting the detectors of a run."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedids.api.reading import pass_on_notes, reading_of
from fedids.detection import runs
from fedids.detection.figures import ModelFigures
from fedids.detection.loaded import LoadedDetector
from fedids.errors import InputError, import_extra
from fedids.fields import ENRICHED, Depth
from fedids.files import write_atomically
from fedids.flows import read
from fedids.flows.pipeline import with_context
from fedids.flows.table import Flows

log = logging.getLogger("fedids")


def load(
    run: str | Path, site: str | None = None, *, timezone: str | None = None, home: Sequence[str] = ()
) -> LoadedDetector:
    """Open a run's detector.

    Args:
        run: A folder written by `train`, `adapt` or `fedids federation`.
        site: Whose hybrid to open. By default, the run's own site's if it has one, and else the global detector.
        timezone, home: As in `read_flows`, for the data that the detector is given.

    Example:
        detector = fedids.load("runs/demo", site="office")
        print(detector.alerts("runs/demo/synthetic/today.conn.log").sum())
    """
    return LoadedDetector(runs.load_detector(Path(run), site), reading_of(timezone=timezone, home=home))


def evaluate(
    run: str | Path,
    data: Any,
    *,
    site: str | None = None,
    label: str | None = None,
    benign: str | None = None,
    classes: Depth | None = None,
    rules: str | Path | None = None,
    timezone: str | None = None,
    home: Sequence[str] = (),
    evade: str | None = None,
) -> ModelFigures:
    """Score a detector on labelled flows.

    Args:
        run, site: As in `load`.
        data: One source, or a list of them.
        label, benign, rules, timezone, home: As in `read_flows`.
        classes: As in `read_flows`. By default, as the run was trained.
        evade: Attack a network's inputs first, such as `fgsm:0.02`.

    Example:
        figures = fedids.evaluate("runs/demo", "runs/demo/synthetic/factory.conn.log")
        print(figures["binary"]["recall"], figures["alerts"]["fpr"])
    """
    from fedids.federation.scoring import score_flows
    from fedids.research.attacks.evasion import Evasion

    evasion = Evasion.parse(evade) if evade else None
    detector = runs.load_detector(Path(run), site)
    depth = classes or runs.read_metrics(Path(run)).get("depth", "category")
    each = data if isinstance(data, list | tuple) else [data]
    reading = reading_of(label, benign, depth, rules, timezone, home)
    tables = read.read_labelled([item for item in each if not isinstance(item, Flows)], detector.fields, reading)
    for flows in tables:
        pass_on_notes(flows)
    given = [item for item in each if isinstance(item, Flows)]
    tables += [with_context(flows.at_depth(depth), detector.fields, reading.home) for flows in given]
    for flows in tables:
        flows.matrix(detector.fields, slice(0))
        if not flows.class_counts():
            raise InputError(f"{flows.source} has no labels to score against. Give --label or --rules, or use detect.")
        if unlabelled := len(flows) - sum(flows.class_counts().values()):
            log.warning("%s: %s flows have no label and are not scored.", flows.source, f"{unlabelled:,}")
    return evasion.score_flows(detector, tables) if evasion else score_flows(detector, tables)


def export(
    run: str | Path | LoadedDetector, out: str | Path, *, site: str | None = None, overwrite: bool = False
) -> None:
    """Write a detector as an ONNX model. This needs the extra `onnx`.

    Its input is what the detector's `matrix` gives. Host context is counted outside the model.

    Args:
        run, site: As in `load`. `run` may also be a detector.
        out: The file to write.
        overwrite: Replace the file if it exists.

    Example:
        fedids.export("runs/demo", "office.onnx", site="office")
    """
    import_extra("onnx", "onnx")
    from fedids.exporting.onnx_file import onnx_model

    out = Path(out)
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file, such as {out / 'detector.onnx'}.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose a new file, or add --overwrite.")
    if isinstance(run, LoadedDetector) and site is not None:
        raise InputError("A detector has no sites to choose from. Give its run, or leave `site` out.")
    detector = (run if isinstance(run, LoadedDetector) else load(run, site)).detector
    write_atomically(out, onnx_model(detector).SerializeToString())
    if counted := [item.name for item in detector.fields if item.group in ENRICHED]:
        log.warning(
            "%d of the model's %d fields are host context, which it does not count itself. "
            "In Python, fedids.load(RUN).matrix(DATA) gives them.",
            len(counted),
            len(detector.fields),
        )
