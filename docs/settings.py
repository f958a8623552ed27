"""Writes settings.md from the schema: python docs/settings.py"""

import json
from pathlib import Path
from typing import Literal, get_args, get_origin

from fedids.recipes.conflicts import CONFLICTS
from fedids.recipes.load import NAMED, load_recipe
from fedids.recipes.schema import Recipe

INTRODUCTION = """# Settings

Generated from the schema by `python docs/settings.py`.

`--recipe` takes a name or a TOML file of `key = value` lines, and `--set KEY=VALUE` changes one setting. What a file
leaves out is as in `default`. Every run keeps its full recipe in `recipe.toml`, which `--recipe` accepts.
"""


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    default = Recipe().model_dump()
    recipes, settings = [], []
    for name in NAMED:
        changes = [f"`{k}={json.dumps(v)}`" for k, v in load_recipe(name).model_dump().items() if v != default[k]]
        recipes.append([f"`{name}`", ", ".join(changes).replace('"', "")])
    for key, field in Recipe.model_fields.items():
        choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
        settings.append([f"`{key}`", f"`{json.dumps(field.default)}`".replace('"', ""), field.description + listed])
    conflicts = [[c.one, c.other, c.reason[0].upper() + c.reason[1:]] for c in CONFLICTS]
    return (
        INTRODUCTION
        + table("Named recipes", ["Recipe", "Differences from `default`"], recipes)
        + table("Every setting", ["Key", "Default", "Meaning"], settings)
        + table("Parts that cannot go together", ["This", "with this", "Why"], conflicts)
    )


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
