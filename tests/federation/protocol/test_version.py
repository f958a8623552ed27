"""Partners need only the same protocol number, so whatever changes what a message may hold must raise it."""

import json
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, TypeAdapter

from fedids.federation.protocol.messages import PROTOCOL
from fedids.federation.protocol.wire import Known
from fedids.federation.transport.flare.offer import Offer
from fedids.learners.networks.questions import Content
from fedids.recipes.groups import Group
from fedids.recipes.load import load_recipe
from fedids.recipes.schema import Recipe

PINNED = Path(__file__).with_name(f"protocol-{PROTOCOL}.txt")
# Between them they have every built-in part that has settings.
RECIPES = (load_recipe("default"), load_recipe("fedavg", {"combiner": "median"}))


def settings():
    """Each one's type and limits. A recipe is sent whole, so its defaults may change."""
    for recipe in RECIPES:
        for key, field in Recipe.settings(recipe.flat()).items():
            schema = TypeAdapter(field.rebuild_annotation()).json_schema()
            yield f"{recipe.learner_name} setting {key} {json.dumps(schema, sort_keys=True)}"


def fields(kind):
    """Of a message, and of the records within it."""
    if isinstance(kind, type) and issubclass(kind, BaseModel) and not issubclass(kind, Group):
        yield f"{kind.__name__} has {', '.join(sorted(kind.model_fields))}"
        inner = [field.annotation for field in kind.model_fields.values()]
    else:
        inner = get_args(kind)
    for each in inner:
        yield from fields(each)


def protocol():
    return sorted({*settings(), *fields(Known | Offer | Content)})


def test_settings_and_messages_are_those_of_this_protocol_number():
    remedy = f"Raise PROTOCOL, unless {PROTOCOL} is unreleased. Then run: python {Path(__file__)}"
    assert PINNED.exists(), remedy
    assert protocol() == PINNED.read_text().splitlines(), remedy


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in protocol()))
