"""A federated intrusion detector."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fedids.api import InputError, adapt, evaluate, load, read_flows, register_model, study, train

__all__ = ["InputError", "adapt", "evaluate", "load", "read_flows", "register_model", "study", "train"]


def __getattr__(name: str) -> Any:
    # Imported late, so that the command line starts without JAX and Polars.
    if name not in __all__:
        raise AttributeError(f"module 'fedids' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module("fedids.api"), name)
