from fedids.cli import options
from fedids.cli.output import print_table


def settings(recipe: options.RecipeName = None, changes: options.Settings = None) -> None:
    """Check a recipe, and list each setting that acts in it. Those that differ from their default come first."""
    import json

    from fedids.recipes.load import acting, load_recipe, parse_settings

    loaded = load_recipe(recipe or "default", parse_settings(changes or ()))
    values, defaults = acting(loaded.flat()), loaded.defaults()
    fields = loaded.settings(values)
    rows = []
    for key in sorted(values, key=lambda key: values[key] == defaults[key]):
        default = "" if values[key] == defaults[key] else json.dumps(defaults[key])
        rows.append((key, json.dumps(values[key]), default, fields[key].description or ""))
    print_table(f"Recipe {recipe or 'default'}", ("Setting", "Value", "Default", "Meaning"), rows, text_columns=4)
