"""Pickling the user's own parts with their code, for workers that have no file of it."""

import dataclasses
import inspect
import io
import sys
from collections.abc import Container, Iterable
from pickle import PicklingError
from typing import Any

from fedids.errors import InputError
from fedids.parts.modules import users_modules
from fedids.parts.registry import own_parts
from fedids.recipes.schema import Recipe

# What Python, `dataclasses` and Equinox put on a class as they make it.
_GENERATED = ("__dict__", "__weakref__", "__match_args__", "_abc_impl", "__abstract", "__dataclass")
_FIELD_OPTIONS = ("default", "default_factory", "init", "repr", "kw_only")


def packed_parts(recipes: Iterable[Recipe]) -> bytes:
    """A pickled list of calls that register the recipes' own parts.

    It holds the code as it is loaded here, so a worker runs what the cells' keys stand for, even from a notebook.
    """
    import cloudpickle

    parts = {(part.key, part.name): part for recipe in recipes for part in own_parts(recipe)}
    modules = users_modules() if parts else {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            is_network = isinstance(value, type) and type(value).__module__.startswith("equinox.")
            if is_network and _cannot_be_imported(value, modules):
                return _defined_again, (type(value), value.__name__, value.__bases__, *_class_body(value))
            return super().reducer_override(value)

    added = [modules[name] for name in modules.keys() - cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    content = io.BytesIO()
    try:
        Pickler(content).dump([part.register for part in parts.values()])
    except (TypeError, PicklingError) as error:
        raise InputError(
            f"The code of {', '.join(name for _, name in parts)} cannot be sent to workers: {error}. Make such an "
            "object inside the part, or leave out --jobs and --cluster."
        ) from None
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()


def _cannot_be_imported(kind: type, own_modules: Container[str]) -> bool:
    module = kind.__module__
    return module in own_modules or module == "__main__" or module not in sys.modules or "<locals>" in kind.__qualname__


def _class_body(kind: Any) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """An Equinox module's members as the user wrote them, and the options of each of its own fields.

    Cloudpickle would make an empty class and fill it afterwards, but Equinox reads the fields only as it makes one.
    """
    members = {name: member for name, member in vars(kind).items() if not name.startswith(_GENERATED)}
    if kind.__dataclass_params__.init:
        del members["__init__"]
    members |= {"__qualname__": kind.__qualname__, "__annotations__": inspect.get_annotations(kind)}
    fields = {}
    for field in dataclasses.fields(kind):
        if field.name in members["__annotations__"]:
            options = {name: getattr(field, name) for name in _FIELD_OPTIONS} | {"metadata": dict(field.metadata)}
            fields[field.name] = {name: value for name, value in options.items() if value is not dataclasses.MISSING}
    return members, fields


def _defined_again(
    metaclass: type, name: str, bases: tuple[type, ...], members: dict[str, Any], fields: dict[str, dict[str, Any]]
) -> type:
    return metaclass(name, bases, members | {name: dataclasses.field(**options) for name, options in fields.items()})
