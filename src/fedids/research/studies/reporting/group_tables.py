"""The tables and figures of arms that were tested on the data sets that they trained on."""

from collections.abc import Iterator
from dataclasses import replace

from fedids.reports import parts
from fedids.reports.document import Row, count, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.figures import Score
from fedids.research.studies.reporting.columns import INTERVAL, NAMES, mean, model_name, share, shares
from fedids.research.studies.reporting.cost_tables import accuracy_name, cost_parts
from fedids.research.studies.reporting.ranking_tables import ranking_parts
from fedids.research.studies.result import ArmResult, Group, StudyResult
from fedids.wording import grouped, listed

_ALL_CLASSES: tuple[Score, ...] = ("accuracy", "macro_precision", "macro_recall", "macro_f1", "macro_auc", "worst_site")
_BINARY: tuple[Score, ...] = (
    "binary_accuracy",
    "binary_precision",
    "binary_recall",
    "binary_f1",
    "binary_macro_f1",
    "binary_auc",
    "binary_fpr",
)


def group_parts(name: str, group: Group, result: StudyResult) -> Parts:
    """`name` begins the name of each file."""
    arms = group["arms"]
    yield from ranking_parts(name, group)
    yield from _scores(name, arms, result["metric"])
    yield from tabled(f"{name}-sites", "Each data set as a site, on its own test flows (%)", _site_rows(arms))
    yield from tabled(f"{name}-extras", "Further figures of the global model", _extra_rows(arms))
    yield from cost_parts(name, arms, result)
    yield from _curves(name, arms, result)
    yield from _classes(name, arms, result["detector"])
    title = f"Each site's class mix, first run: {arms[0]['label']}"
    yield from parts.class_mix(f"{name}-mix", title, arms[0]["first"]["class_mix"])
    yield from grouped({arm["label"]: arm["first"]["notes"] for arm in arms})


def _class_count(arm: ArmResult, arms: list[ArmResult]) -> Row:
    """A column for tables of scores over all classes, unless every arm has the same classes."""
    same = all(other["classes"].keys() == arms[0]["classes"].keys() for other in arms)
    return {} if same else {"Classes": count(len(arm["classes"]))}


def _scores(name: str, arms: list[ArmResult], metric: Score) -> Parts:
    all_classes, binary, alerts = [], [], []
    for arm in arms:
        classes = _class_count(arm, arms)
        for kind, model in arm["models"].items():
            head: Row = {"Variant": arm["label"], "Model": model_name(kind)}
            all_classes.append(head | classes | shares(model, *_ALL_CLASSES))
            binary.append(head | shares(model, *_BINARY))
            alerts.append(
                {
                    **head,
                    **shares(model, "binary_fnr", "alerts_recall", "alerts_fpr"),
                    **classes,
                    "Twins": share(arm["other"].get("twin_share")),
                    f"{NAMES[metric]} without twins": share(model.get("without_twins", {}).get(metric)),
                    f"{NAMES[metric]} on all sites' flows": share(model.get("on_federation", {}).get(metric)),
                }
            )
    runs = " or ".join(map(str, sorted({len(arm["cells"]) for arm in arms})))
    yield from tabled(f"{name}-classes", "All classes (%)", all_classes, f"{INTERVAL} Runs of each: {runs}.")
    yield from tabled(f"{name}-binary", "Attack against benign, at a score of 0.5 (%)", binary)
    note = "Twins are test flows with the very same values as a training flow."
    yield from tabled(f"{name}-alerts", "Alerts, twins and other sites' flows (%)", alerts, note)


def _site_rows(arms: list[ArmResult]) -> Iterator[Row]:
    for arm in arms:
        classes = _class_count(arm, arms)
        for site, models in arm["sites"].items():
            for kind, model in models.items():
                if kind in arm["models"]:
                    scores = shares(model, "binary_macro_f1", "macro_f1", "binary_recall", "binary_fpr")
                    yield {"Variant": arm["label"], "Site": site, "Model": model_name(kind), **classes, **scores}


def _extra_rows(arms: list[ArmResult]) -> Iterator[Row]:
    for arm in arms:
        other = arm["other"]
        if other.keys() - {"twin_share"}:
            home = other.get("home", {})
            yield {
                "Variant": arm["label"],
                "Epsilon": mean(other.get("privacy", {}).get("epsilon"), ".2f"),
                "Triggered attacks missed (%)": share(other.get("poison", {}).get("triggered_attacks_missed")),
                "Test flows of other families": mean(home.get("unseen_rows"), ",.0f"),
                "Of those, caught (%)": share(home.get("unseen_detected")),
            }


def _curves(name: str, arms: list[ArmResult], result: StudyResult) -> Parts:
    learning = {}
    for arm in arms:
        remarks: list[str] = list(arm["doubts"])
        if result["target_on"] == "classes" and _class_count(arm, arms):
            remarks.append(f"{len(arm['classes'])} classes")
        learning[f"{arm['label']} ({', '.join(remarks)})" if remarks else arm["label"]] = arm["learning"]
    label = f"{accuracy_name(result).capitalize()} (%)"
    lacking = [arm["label"] for arm in arms if not _has_curve(arm)]
    note = f"No trained model of these was scored on them: {listed(lacking)}." if lacking else ""
    yield from parts.learning(f"{name}-learning", "Learning curves of the global model", learning, label, note)
    # Those without a learning curve come last, so that the others have the same colours in all three figures.
    in_order = sorted(arms, key=lambda arm: not _has_curve(arm))
    curves = {arm["label"]: arm["first"]["curve"] for arm in in_order}
    yield from parts.curves(f"{name}-", curves, f" of the {result['detector']} model, first run")


def _has_curve(arm: ArmResult) -> bool:
    """The first round scores the untrained model."""
    return any(score is not None for score in arm["learning"][1:])


def _classes(name: str, arms: list[ArmResult], detector: str) -> Parts:
    for number, arm in enumerate(arms, 1):
        model = f"{arm['label']} · {detector}"
        yield from parts.class_table(f"{name}-{number}-each-class", f"Each class: {model} (%)", arm["classes"], True)
        title = f"Confusion matrix, first run: {model}"
        figure = parts.confusion(f"{name}-{number}-confusion", title, arm["first"]["confusion"])
        yield replace(figure, folded=number > 1)
