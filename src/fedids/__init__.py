"""A federated intrusion detector."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedids import parts
    from fedids.api import InputError, adapt, evaluate, export, load, read_flows, study, train
    from fedids.classifier.estimator import Classifier
    from fedids.parts.registry import register_combiner, register_learner, register_loss, register_model

    __version__: str

__all__ = [
    "Classifier",
    "InputError",
    "adapt",
    "evaluate",
    "export",
    "load",
    "parts",
    "read_flows",
    "register_combiner",
    "register_learner",
    "register_loss",
    "register_model",
    "study",
    "train",
]


def __getattr__(name: str) -> Any:
    # Imported late, so that the command line starts without the heavy libraries.
    if name == "__version__":
        from importlib.metadata import version

        return version("fedids")
    if name not in __all__:
        raise AttributeError(f"module 'fedids' has no attribute '{name}'")
    import importlib

    if name == "parts":
        return importlib.import_module("fedids.parts")
    if name == "Classifier":
        return importlib.import_module("fedids.classifier.estimator").Classifier
    module = "fedids.parts.registry" if name.startswith("register_") else "fedids.api"
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
