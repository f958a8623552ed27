from fedids.cli import options
from fedids.cli.output import print_table


def settings(recipe: options.RecipeName = None, changes: options.Settings = None) -> None:
    """Check a recipe, and list each setting that acts in it, with its value and meaning."""
    import json

    from fedids.recipes.load import acting, load_recipe, parse_settings

    loaded = load_recipe(recipe or "default", parse_settings(changes or ()))
    values = loaded.flat()
    fields = loaded.settings(values)
    rows = [(key, json.dumps(value), fields[key].description or "") for key, value in acting(values).items()]
    print_table(f"Recipe {recipe or 'default'}", ("Setting", "Value", "Meaning"), rows, text_columns=3)
