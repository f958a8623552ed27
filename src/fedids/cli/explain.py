import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fedids.cli import options
from fedids.cli.output import print_table
from fedids.wording import printable

_SHOWN = 10


def explain(
    run: options.Run,
    data: Annotated[str, Argument(metavar="DATA", help="A file or folder of flows.")],
    row: Annotated[int, Option(metavar="N", help="The flow's number, from 0, as `detect` gives it.")],
    site: options.Site = None,
    method: Annotated[Literal["saliency", "shap", "lime"], Option(help="How to weigh the fields.")] = "saliency",
    timezone: options.Timezone = None,
    home: options.Home = None,
    as_json: options.Json = False,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")] = None,
) -> None:
    """Show which fields gave one flow its score."""
    from fedids import api
    from fedids.detection.reasons import usual_words, words

    found = api.load(run, site, timezone=timezone, home=home or ()).explain(data, row, method)
    if plot:
        from fedids.reports import explanation_plot

        explanation_plot.plot(found, plot)
    if as_json:
        print(json.dumps(found, indent=1))
        return
    verdict = "an alert" if found["alert"] else "no alert"
    print(printable(f"Row {row}: {found['class']}, score {found['score']:.3f}, {verdict}."))
    print(f"Weights are in log-odds, by {method}. A positive one speaks for an attack.")
    for name, model in found["models"].items():
        rows = []
        for item in model["fields"][:_SHOWN]:
            value, usual = words(item["value"], item["unit"]), usual_words(item["usual"], item["unit"])
            rows.append([item["field"], value, usual, f"{item['weight']:+.2f}"])
        title = f"The {name} model: {model['class']}, score {model['score']:.3f}"
        print_table(title, ("Field", "Value", "Usual", "Weight"), rows, text_columns=3)
