"""Running a training, simulated or deployed: choosing its recipe, going on from a checkpoint, and saving each round."""

from collections.abc import Callable
from pathlib import Path

from fedids import migrations
from fedids.detection import runs
from fedids.detection.detector import Detector
from fedids.errors import InputError
from fedids.federation.coordinator.federation import Coordinator
from fedids.federation.coordinator.setup import Earlier
from fedids.federation.coordinator.state import State
from fedids.federation.site.site import SiteState
from fedids.packing import Stored
from fedids.recipes.load import Settings, acting, settings_of
from fedids.recipes.schema import Recipe, check_available

OnRound = Callable[[State], None]
BEHAVIOUR_RECIPE = "behaviour"


class Checkpoint(Stored):
    state: State
    # A deployed run's random number, by which its sites know it again.
    run: str = ""
    # A digest of what the run was started with: the earlier run and, in a simulation, the sites' rows.
    fingerprint: str = ""
    # A simulation keeps its sites' states too.
    sites: dict[str, SiteState] = {}
    # Kept once it is made, since masked sites will not give its sums again over other sites.
    shared: Detector | None = None

    from_format_1 = migrations.checkpoint


def load_earlier(run: Path) -> Earlier:
    return Earlier(runs.load_global(run), runs.read_recipe(run))


def named_recipe(
    recipe: str | Path | Recipe | None, settings: Settings, earlier: Earlier | None
) -> str | Path | Recipe:
    """The one that is asked for, or the earlier run's, or the one that the settings point to."""
    if earlier and recipe is None:
        return earlier.recipe
    if recipe in (None, "default") and (settings.get("planted") or "alert_budget" in settings):
        return BEHAVIOUR_RECIPE
    return recipe or "default"


def leaves_choice(recipe: str | Path | Recipe | None, settings: Settings, earlier: Earlier | None) -> bool:
    """Whether the sites' labels, or their lack, decide between the default recipe and that for behaviour."""
    return (
        earlier is None and recipe in (None, "default") and not settings.keys() & {"planted", "alert_budget", "model"}
    )


def load_checkpoint(folder: Path | None) -> Checkpoint | None:
    return Checkpoint.load(folder / runs.CHECKPOINT) if folder and (folder / runs.CHECKPOINT).exists() else None


def resumed_recipe(saved: Checkpoint, folder: Path, recipe: str | Path | Recipe | None, settings: Settings) -> Recipe:
    """The checkpoint's own recipe, if all that the command names agrees with it. So defaults may change meanwhile."""
    stored = saved.state.plan.recipe
    check_available(stored.flat())
    named = ({} if recipe in (None, "default") else acting(settings_of(recipe))) | dict(settings)
    # A deployed run is masked whatever its file says.
    if saved.run and "aggregation" not in settings:
        named.pop("aggregation", None)
    try:
        if stored.changed(**named) == stored:
            return stored
    except ValueError:
        pass
    raise started_otherwise(folder, "other settings")


def started_otherwise(folder: Path, what: str) -> InputError:
    return InputError(
        f"{folder} was started with {what}. "
        "Repeat its command exactly, with --resume, or choose a new folder for --out."
    )


def conduct(
    coordinator: Coordinator, checkpoint: Checkpoint, keep: Callable[[Checkpoint], None], on_round: OnRound
) -> tuple[State, Detector]:
    """The remaining rounds, and the global detector. `keep` is given each checkpoint."""
    for state in coordinator.train(checkpoint.state):
        checkpoint = checkpoint.replace(state=state)
        keep(checkpoint)
        on_round(state)
    shared = checkpoint.shared or coordinator.finish(checkpoint.state)
    keep(checkpoint.replace(shared=shared))
    return checkpoint.state, shared
