"""The tables of what each variant is, and of what its searches tried."""

from collections import Counter

from fedids.reports.document import Row, count, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.arms import described
from fedids.research.studies.reporting.columns import in_a_sentence, share
from fedids.research.studies.result import StudyResult, VariantResult

_OWN_COLUMNS = ("recipe", "model", "rounds")


def variant_parts(variants: list[VariantResult]) -> Parts:
    others = [{key: value for key, value in each["settings"].items() if key not in _OWN_COLUMNS} for each in variants]
    common = {key: value for key, value in others[0].items() if all(each.get(key) == value for each in others)}
    data_differs = len({tuple(variant["data"]) for variant in variants}) > 1

    rows: list[Row] = []
    for variant, settings in zip(variants, others, strict=True):
        rows.append(
            {
                "Variant": variant["label"],
                "Data": ", ".join(variant["data"]) if data_differs else "",
                "Recipe": variant["settings"].get("recipe", "searched"),
                "Model": variant["settings"].get("model", "searched"),
                "Rounds": count(variant["settings"].get("rounds")),
                "Settings": described({key: value for key, value in settings.items() if key not in common}),
                "Searched": ", ".join(variant["searched"]),
            }
        )
    note = "Any other setting is the recipe's, or at its default. Each cell's file has them all."
    if common:
        note = f"In all: {described(common)}. {note}"
    yield from tabled("variants", "Each variant's settings", rows, note)

    recipes = {variant["label"]: described(variant["from_recipe"]) for variant in variants}
    rows = [{"Variant": label, "Settings": settings} for label, settings in recipes.items() if settings]
    yield from tabled("recipes", "What each variant's recipe sets besides", rows, folded=True)


def search_parts(result: StudyResult) -> Parts:
    for number, search in enumerate(result["searches"], 1):
        scores = search["validation"]
        chosen = Counter(search["chosen"])
        rows: list[Row] = [
            {
                "Settings": label,
                f"Validation {in_a_sentence(result['metric'])}": share(scores[label]),
                "Runs that chose it": count(chosen[label]),
            }
            for label in sorted(scores, key=lambda label: -scores[label]["mean"])
        ]
        title = f"Search of “{search['label']}” on {' + '.join(search['data'])} (%)"
        note = "Each run chooses on its own validation flows, then tests once."
        yield from tabled(f"search-{number}", title, rows, note)
