"""Giving a part its name. It then stands in the same table as the built-in ones, for as long as the process runs."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from fedids.errors import InputError
from fedids.learners import catalogue
from fedids.learners.interface import Learner
from fedids.learners.simple import SimpleLearner, as_learner
from fedids.parts.checks import check_class, check_name, check_settings
from fedids.recipes.combiners import COMBINERS, Combiner
from fedids.recipes.groups import LearnerSettings
from fedids.recipes.layers import ARCHITECTURES, Layers
from fedids.recipes.losses import LOSSES, Loss
from fedids.recipes.network import NetworkSettings
from fedids.recipes.schema import LEARNERS, Recipe

if TYPE_CHECKING:
    from fedids.models.catalogue import Factory


class OwnPart(NamedTuple):
    """A part as it was registered."""

    # The setting that names it.
    key: str
    name: str
    code: Any
    # Calling this registers the part in another process.
    register: Callable[[], object]


_OWN: dict[tuple[str, str], OwnPart] = {}


def own_parts(recipe: Recipe) -> list[OwnPart]:
    """Those of the recipe's parts that are not built in."""
    flat = recipe.flat()
    return [part for (key, name), part in sorted(_OWN.items()) if flat.get(key) == name]


def register_combiner(name: str, combiner: type[Combiner]) -> None:
    """Make a way to combine a network's updates available as `combiner=NAME`. Its runs score without it.

    Args:
        name: What recipes call it. Registering a name again replaces the part.
        combiner: A subclass of `fedids.parts.Combiner`.

    Example:
        class Halved(fedids.parts.Combiner):
            def combine(self, updates):
                return updates.mean / 2

        fedids.register_combiner("halved", Halved)
    """
    check_name(name, COMBINERS)
    check_class(combiner, Combiner, "combine")
    check_settings(combiner, Combiner)
    COMBINERS.parts[name] = combiner
    _note(COMBINERS.key, name, combiner, partial(register_combiner, name, combiner))


def register_loss(name: str, loss: type[Loss]) -> None:
    """Make a loss for a network's local training available as `loss=NAME`. Its runs score without it.

    Args:
        name: What recipes call it. Registering a name again replaces the part.
        loss: A subclass of `fedids.parts.Loss`.

    Example:
        class Squared(fedids.parts.Loss):
            def rows(self, batch):
                return batch.standard() ** 2

        fedids.register_loss("squared", Squared)
    """
    check_name(name, LOSSES)
    check_class(loss, Loss, "rows")
    check_settings(loss, Loss)
    LOSSES.parts[name] = loss
    _note(LOSSES.key, name, loss, partial(register_loss, name, loss))


def register_model(factory: "Factory", name: str | None = None) -> str:
    """Make a network of your own available as `model=NAME`. A run that used it scores only after the same call.

    Args:
        factory: A class or function from `(inputs, outputs, layers, rng)` to an Equinox module. If it has an
            attribute `Settings`, a subclass of `fedids.parts.Layers`, then `layers` is one of those.
        name: By default, the factory's own. It is returned.

    Example:
        from fedids.models.layers import Dense
        fedids.register_model(lambda inputs, outputs, layers, rng: Dense(inputs, outputs, rng), "linear")
    """
    from fedids.models.catalogue import MODELS

    if not callable(factory):
        raise InputError(f"register_model takes the model first, and then its name. It was given {factory!r}.")
    name = name or getattr(factory, "__name__", "")
    settings = getattr(factory, "Settings", Layers)
    check_name(name, LEARNERS)
    check_class(settings, Layers)
    check_settings(settings, Layers)
    MODELS[name] = factory
    ARCHITECTURES.parts[name] = settings
    LEARNERS.parts[name] = NetworkSettings
    _note(LEARNERS.key, name, factory, partial(register_model, factory, name))
    return name


def register_learner(name: str, learner: type[SimpleLearner] | Learner) -> None:
    """Make a learner of your own available as `model=NAME`. A run that used it scores only after the same call.

    Args:
        name: What recipes and stored models call it. Registering a name again replaces the part.
        learner: A subclass of `fedids.parts.SimpleLearner`, or a `fedids.parts.Learner` with halves of its own.

    Example:
        fedids.register_learner("bayes", NaiveBayes)  # As examples/learner.py defines it.
        fedids.train("runs/demo/synthetic/office.conn.log", settings={"model": "bayes"})
    """
    check_name(name, LEARNERS)
    if isinstance(learner, Learner):
        whole = learner
    else:
        check_class(learner, SimpleLearner, "summarise", "update", "logits")
        whole = as_learner(learner)
    check_class(whole.settings, LearnerSettings)
    check_settings(whole.settings, LearnerSettings)
    catalogue.REGISTERED[name] = whole
    ARCHITECTURES.parts.pop(name, None)
    LEARNERS.parts[name] = whole.settings
    _note(LEARNERS.key, name, learner, partial(register_learner, name, learner))


def _note(key: str, name: str, code: Any, register: Callable[[], object]) -> None:
    _OWN[key, name] = OwnPart(key, name, code, register)
