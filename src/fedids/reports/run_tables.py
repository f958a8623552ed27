"""The tables and figures of a run's report. A deployed run knows less, so each appears only if its figures do."""

from collections import Counter
from collections.abc import Iterator, Mapping

from fedids.detection.figures import Headline, ModelFigures, RunMetrics, SiteFigures
from fedids.recipes.load import acting
from fedids.recipes.schema import Recipe
from fedids.reports import parts
from fedids.reports.document import Row, count, percent, tabled
from fedids.reports.parts import Parts
from fedids.reports.run_cautions import curve_doubts
from fedids.reports.run_scores import ALL_FLOWS_TITLE, column_meanings, own_f1, own_flows_title, worst_first
from fedids.wording import KINDS, grouped, listed


def model_parts(metrics: RunMetrics, models: Mapping[str, ModelFigures]) -> Parts:
    if not models:
        return
    note = f"{column_meanings(next(iter(models.values())))} A hybrid is the global model, adapted to one site."
    yield from tabled("models", own_flows_title(metrics), _headline_rows(models), note)

    if len(metrics["sites"]) > 1:
        everywhere = {kind: model["on_federation"] for kind, model in models.items() if "on_federation" in model}
        yield from tabled("on-federation", ALL_FLOWS_TITLE, _headline_rows(everywhere))

    if not metrics.get("planted"):
        without_twins = {kind: model["without_twins"] for kind, model in models.items() if "without_twins" in model}
        title = "Without the test flows that have a twin in training (%)"
        yield from tabled("without-twins", title, _headline_rows(without_twins), folded=True)

    yield from parts.curves("", {kind: model["curve"] for kind, model in models.items()})


def class_parts(models: Mapping[str, ModelFigures]) -> Parts:
    """Only the first model is shown in full."""
    for place, (kind, model) in enumerate(models.items()):
        yield from parts.class_table(f"classes-{kind}", f"Each class, {kind} (%)", model["classes"], folded=place > 0)
        if place == 0:
            yield parts.confusion("confusion", f"Confusion matrix, {kind}", model["confusion"])


def site_parts(metrics: RunMetrics, models: Mapping[str, ModelFigures]) -> Parts:
    sites = worst_first(metrics["sites"])
    kinds = list(metrics["models"])

    note = "A site's macro-F1, where known, is over the classes in its own test flows. The worst hybrid comes first."
    if any(site.get("weight") is not None for site in sites.values()):
        note += (
            " Weight is its mean share of a round's weight, and influence its share of the length of the weighted "
            "updates."
        )
    rows = [_site_row(name, site, kinds) for name, site in sites.items()]
    yield from tabled("sites", "Each site's say and scores (%)", rows, note)

    if len(sites) > 1:
        note = (
            "Here every site counts alike, whatever its size, so the means may rank the models otherwise than the "
            "first table does. Spread is the standard deviation."
        )
        yield from tabled("fairness", "The sites' own macro-F1 (%)", _fairness(models), note)
    if models:
        rows = [_unseen_row(name, site, kinds) for name, site in sites.items() if site.get("unseen")]
        yield from tabled("unseen", "Attacks detected, of classes that the site never saw (%)", rows)
    mixes = {name: site.get("classes", {}) for name, site in metrics["sites"].items()}
    yield from parts.class_mix("class-mix", "Each site's class mix", mixes)
    yield from grouped({name: site.get("notes", ()) for name, site in sites.items()})


def training_parts(metrics: RunMetrics, recipe: Recipe) -> Parts:
    rounds = metrics["rounds"]
    yield from _learning_curves(metrics, recipe)

    seconds = sum(record["seconds"] for record in rounds)
    trained = sum(record["rows_trained"] for record in rounds)
    sent = sum(record["bytes_up"] for record in rounds) / 1e6
    received = sum(record["bytes_down"] for record in rounds) / 1e6
    yield (
        f"The rounds took {seconds:,.1f} s and trained on {trained:,} rows, repeats included. "
        f"Sites sent {sent:,.1f} MB and received {received:,.1f} MB."
    )
    if metrics.get("share_of_rows_seen", 1) < 0.99:
        yield f"Training used about {metrics['share_of_rows_seen']:.0%} of the training rows."
    yield from metrics["notes"]

    absences = Counter(pair for record in rounds for pair in record["left_out"].items()).most_common()
    left_out: list[Row] = [{"Site": site, "Why": why, "Rounds": count(times)} for (site, why), times in absences]
    yield from tabled("left-out", "Replies that were left out", left_out)
    yield from tabled("recipe", "The recipe", _settings(recipe), folded=True)
    yield from tabled("features", "Features", ({"Feature": name} for name in metrics["features"]), folded=True)


def _learning_curves(metrics: RunMetrics, recipe: Recipe) -> Parts:
    accuracy = {"global": [record["validation_accuracy"] for record in metrics["rounds"]]}
    note = " ".join(curve_doubts(metrics))
    noised = ", noised" if metrics["privacy"] else ""
    if not recipe.needs_labels:
        title = f"Learning curve: how closely normal flows are reproduced{noised}"
        yield from parts.learning("learning-accuracy", title, accuracy, "1 / (1 + error) (%)", note)
        return
    title = f"Learning curve: binary accuracy{noised}"
    yield from parts.learning("learning-accuracy", title, accuracy, "Binary accuracy (%)", note)
    f1 = {"global": [record["validation_macro_f1"] for record in metrics["rounds"]]}
    yield from parts.learning(
        "learning-macro_f1", "Learning curve: macro-F1 over all classes", f1, "Macro-F1 (%)", note
    )


def _headline_rows(models: Mapping[str, Headline]) -> Iterator[Row]:
    for kind, model in models.items():
        binary = model["binary"]
        yield {
            "Model": kind,
            "Accuracy": percent(model["accuracy"]),
            "Macro-F1": percent(model["macro_f1"]),
            "Macro AUC": percent(model["macro_auc"]),
            "Binary accuracy": percent(binary["accuracy"]),
            "Precision": percent(binary["precision"]),
            "Recall": percent(binary["recall"]),
            "FPR": percent(binary["fpr"], 2),
            "FNR": percent(binary["fnr"]),
            "Alert recall": percent(model["alerts"]["recall"]),
            "Alert FPR": percent(model["alerts"]["fpr"], 2),
        }


def _site_row(name: str, site: SiteFigures, kinds: list[str]) -> Row:
    row: Row = {
        "Site": name,
        "Training flows": count(site.get("rows", {}).get("train")),
        "Rounds counted": count(site.get("rounds_counted")),
        # A column of zeros would say nothing, and an empty one is left out.
        "Screened": count(site.get("rounds_screened") or None),
        "Weight": percent(site.get("weight")),
        "Influence": percent(site.get("influence")),
    }
    for kind in kinds:
        row[f"Macro-F1, {KINDS.get(kind, kind)}"] = percent(own_f1(site, kind))
    return row


def _unseen_row(name: str, site: SiteFigures, kinds: list[str]) -> Row:
    row: Row = {"Site": name, "Never saw": listed(site["unseen"], 3)}
    for kind in kinds:
        scores = site["models"].get(kind)
        row[KINDS.get(kind, kind)] = percent(scores["unseen_detected"] if scores else None)
    return row


def _fairness(models: Mapping[str, ModelFigures]) -> Iterator[Row]:
    for kind, model in models.items():
        if f1 := model.get("site_macro_f1"):
            yield {
                "Model": kind,
                "Mean": percent(f1["mean"]),
                "Worst": percent(f1["worst"]),
                "Spread": percent(f1["spread"]),
            }


def _settings(recipe: Recipe) -> list[Row]:
    """Those that differ from their default come first."""
    defaults = recipe.defaults()
    changed: list[Row] = []
    usual: list[Row] = []
    for key, value in acting(recipe.flat()).items():
        if value == defaults[key]:
            usual.append({"Setting": key, "Value": str(value), "Default": ""})
        else:
            changed.append({"Setting": key, "Value": str(value), "Default": str(defaults[key])})
    return changed + usual
