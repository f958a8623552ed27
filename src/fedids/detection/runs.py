"""The folder that a run leaves: its detectors, recipe, metrics and manifest."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

from fedids import starter
from fedids.detection.detector import Detector
from fedids.detection.figures import RunMetrics
from fedids.errors import InputError
from fedids.files import locked, pruning_exports, staged, write_atomically
from fedids.packing import FORMAT, read_json
from fedids.recipes.load import as_toml, stored_recipe
from fedids.recipes.schema import Recipe
from fedids.wording import listed

MANIFEST = "run.json"
RECIPE = "recipe.toml"
CHECKPOINT = "checkpoint.safetensors"


def check_site_name(name: str) -> str:
    """A name becomes a file name, so it must be a plain one."""
    if not re.fullmatch(r"\w[^/\\\x00-\x1f]{0,99}", name):
        raise InputError(
            f"'{name}' cannot name a site. Start with a letter or digit and use no slash, as in NAME=PATH."
        )
    return name


def check_free(folder: Path, resume: bool = False) -> None:
    """Refuse a folder in which something would be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a new folder for --out.")
    if (folder / MANIFEST).exists() and resume:
        raise InputError(f"{folder} is finished, so there is nothing to resume. Choose a new folder for --out.")
    # A run that was killed before its first checkpoint has left at most a hidden partial file.
    if any(folder.glob("[!.]*")) and not (resume and (folder / CHECKPOINT).exists()):
        remedy = "Add --resume to go on with it, or choose" if (folder / CHECKPOINT).exists() else "Choose"
        raise InputError(f"{folder} already exists and is not empty. {remedy} a new folder for --out.")


@contextmanager
def claimed(folder: Path, resume: bool = False) -> Iterator[None]:
    """Hold a free folder, so that no other command writes a run there meanwhile."""
    check_free(folder, resume)
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, f"Another command is writing {folder}. Wait for it, or choose a new folder for --out."):
        # The other command may have finished between the first look and the lock.
        check_free(folder, resume)
        try:
            yield
        except BaseException:
            for path in made:
                with suppress(OSError):
                    path.rmdir()
            raise


def write_run(
    folder: Path,
    recipe: Recipe,
    shared: Detector,
    hybrids: Iterable[Detector],
    metrics: RunMetrics,
    write_report: Callable[[Path, RunMetrics, Recipe], None],
    own_site: str | None = None,
) -> None:
    """Everything is written aside and then moved in, so a failure leaves the folder as it was."""
    with pruning_exports(folder / "report.html"), staged(folder, last=MANIFEST) as stage:
        shared.save(stage / "global.safetensors")
        sites = []
        for hybrid in hybrids:
            sites.append(check_site_name(hybrid.site or ""))
            hybrid.save(stage / "sites" / f"{hybrid.site}.safetensors")
        write_atomically(stage / RECIPE, as_toml(recipe))
        write_atomically(stage / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
        write_report(stage, metrics, recipe)
        manifest = {"format": FORMAT, "fedids": version("fedids"), "sites": sites, "own_site": own_site}
        write_atomically(stage / MANIFEST, json.dumps(manifest, indent=1))
    (folder / CHECKPOINT).unlink(missing_ok=True)


def located(folder: Path) -> Path:
    """The word `starter` names the starter detector, unless a file or folder here has that name."""
    return starter.RUN if str(folder) == starter.NAME and not folder.exists() else folder


def read_recipe(folder: Path) -> Recipe:
    folder = located(folder)
    read_manifest(folder)
    if not (folder / RECIPE).is_file():
        raise InputError(f"{folder / RECIPE} is missing. Restore it from a copy.")
    return stored_recipe(folder / RECIPE)


def read_manifest(folder: Path) -> dict:
    folder = located(folder)
    if not (folder / MANIFEST).is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} is an unfinished run. Repeat its command with --resume.")
        cause = "it is a file, and the run goes before the data" if folder.is_file() else f"it has no {MANIFEST}"
        raise InputError(f"{folder} is not a run: {cause}. Give the folder that --out named.")
    return read_json(folder / MANIFEST, ("sites", "own_site"), "Restore it from a copy, or train again.")


def read_metrics(folder: Path) -> RunMetrics:
    try:
        return json.loads((located(folder) / "metrics.json").read_bytes())
    except (ValueError, FileNotFoundError) as error:
        raise InputError(f"{folder / 'metrics.json'} is missing or damaged. Restore it from a copy.") from error


def detector_path(folder: Path, site: str | None = None) -> Path:
    """A site's hybrid. Without a name, the run's own site's if it has one, else the global detector."""
    manifest = read_manifest(folder)
    if (site := site or manifest["own_site"]) is None:
        return located(folder) / "global.safetensors"
    if site not in manifest["sites"]:
        known = listed(manifest["sites"]) or "none"
        raise InputError(f"{folder} has no site '{site}'. Its sites: {known}. Make a new one with `fedids adapt`.")
    return folder / "sites" / f"{check_site_name(site)}.safetensors"


def load_detector(folder: Path, site: str | None = None) -> Detector:
    return Detector.load(detector_path(folder, site))


def load_global(folder: Path) -> Detector:
    read_manifest(folder)
    return Detector.load(located(folder) / "global.safetensors")
