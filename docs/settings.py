"""Writes settings.md from the schema: python docs/settings.py"""

import json
import textwrap
from pathlib import Path
from typing import Literal, get_args, get_origin

from fedids.recipes.groups import group_of, slot_of
from fedids.recipes.load import NAMED
from fedids.recipes.network import NetworkSettings
from fedids.recipes.schema import Recipe
from fedids.recipes.trees import TreeSettings

NAMES = textwrap.fill(", ".join(f"`{name}`" for name in NAMED), 119, break_on_hyphens=False)
INTRODUCTION = f"""# Settings

`--recipe` takes a TOML file of `key = value` lines, or a name:
{NAMES}.

`--set KEY=VALUE` changes one setting, and `model` chooses the learner. Another learner's setting is refused, and so is
one that lacks what it needs. `fedids settings --recipe NAME` checks a recipe and shows how it differs from the defaults
below, also with [parts of your own](parts.md). `--recipe` accepts a run's `recipe.toml`. `python docs/settings.py`
writes this page.
"""
TABLES = {"Every learner": Recipe, "Trees": TreeSettings, "Networks": NetworkSettings}


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code(value):
    return json.dumps(value).replace('"', "")


def setting_row(key, field, needs):
    meaning = field.description
    if get_origin(field.annotation) is Literal:
        meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
    return [f"`{key}`", f"`{code(field.default)}`", meaning, needs]


def needed(key):
    return "; ".join(need.needs for group in TABLES.values() for need in group.needs if key in need.keys)


def slot_rows(slot):
    """What all of its parts have, and then the built-in parts' own settings."""
    common = slot.base.settings()
    rows = [setting_row(key, field, needed(key)) for key, field in common.items()]
    own = {key: field for part in slot.parts.values() for key, field in part.settings().items() if key not in common}
    for key, field in own.items():
        owners = [f"`{slot.key}={name}`" for name, part in slot.parts.items() if key in part.settings()]
        rows.append(setting_row(key, field, " or ".join(owners)))
    return rows


def group_rows(group):
    rows = []
    for key, field in group.model_fields.items():
        # Each learner has a table of its own.
        if key == "learner":
            continue
        if slot := slot_of(field):
            rows += slot_rows(slot)
        elif inner := group_of(field):
            rows += group_rows(inner)
        else:
            rows.append(setting_row(key, field, needed(key)))
    return rows


def page():
    text = INTRODUCTION
    for title, group in TABLES.items():
        text += table(title, ["Key", "Default", "Meaning", "Needs"], group_rows(group))
    conflicts = [conflict for group in TABLES.values() for conflict in group.conflicts]
    pairs = [[each.one, each.other, each.reason[0].upper() + each.reason[1:]] for each in conflicts]
    return text + table("Parts that cannot go together", ["This", "with this", "Why"], pairs)


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
