"""A run's report: its verdict, findings and cautions, above the tables."""

from fedids.detection.figures import RunMetrics
from fedids.recipes.schema import Recipe
from fedids.reports import parts, run_about, run_tables
from fedids.reports.document import Document, Number, Section, percent
from fedids.reports.run_cautions import cautions
from fedids.reports.run_findings import findings
from fedids.reports.run_scores import macro_f1_name, scored
from fedids.wording import KINDS, counted

_PLANTED = "Every score here is on planted attacks, which are synthetic. None is a measure of real attacks."


def run_document(metrics: RunMetrics, recipe: Recipe) -> Document:
    models = {KINDS.get(kind, kind): model for kind, model in scored(metrics).items()}
    sections = {
        "Models": run_tables.model_parts(metrics, models),
        "Classes": run_tables.class_parts(models),
        "Sites": run_tables.site_parts(metrics, models),
        "Training": run_tables.training_parts(metrics, recipe),
        "Data": parts.audits(metrics.get("data", {})),
    }
    warnings = [_PLANTED] if metrics.get("planted") else []
    warnings += cautions(metrics, recipe)
    warnings += parts.data_cautions(metrics.get("data", {}))
    figures = _key_figures(metrics, recipe)
    return Document(
        title=run_about.title(metrics, recipe),
        verdict=_verdict(metrics),
        about=run_about.about(metrics, recipe),
        key_figures=[(label, f"{number}%") for label, number in figures.items() if number.value is not None],
        findings=list(findings(metrics, recipe)),
        cautions=warnings,
        sections=[Section(title, list(content)) for title, content in sections.items()],
    )


def _verdict(metrics: RunMetrics) -> str:
    """The sentence at the top of the page."""
    if not (models := scored(metrics)):
        return "The detector is trained, but no labelled test flows were scored, so its quality is not measured."
    kind, model = next(iter(models.items()))
    detector = f"the hybrid of {metrics['own_site']}" if kind == "hybrid" else f"the {kind} detector"
    shares = {
        _attacks(metrics): percent(model["alerts"]["recall"]),
        "benign flows": percent(model["alerts"]["fpr"], 2),
    }
    alerted = " and ".join(f"{share}% of {flows}" for flows, share in shares.items() if share.value is not None)
    return f"In {counted(model['rows'], 'test flow')}, {detector} alerts on {alerted}."


def _key_figures(metrics: RunMetrics, recipe: Recipe) -> dict[str, Number]:
    if models := scored(metrics):
        model = next(iter(models.values()))
        name = macro_f1_name(model)
        return {
            f"{_attacks(metrics).capitalize()} alerted": percent(model["alerts"]["recall"]),
            "Benign flows alerted": percent(model["alerts"]["fpr"], 2),
            "Binary accuracy": percent(model["binary"]["accuracy"]),
            name[0].upper() + name[1:]: percent(model["macro_f1"]),
        }
    if not metrics["rounds"] or not recipe.needs_labels:
        return {}
    noised = ", noised" if metrics["privacy"] else ""
    return {f"Binary validation accuracy, last round{noised}": percent(metrics["rounds"][-1]["validation_accuracy"])}


def _attacks(metrics: RunMetrics) -> str:
    return "planted attacks" if metrics.get("planted") else "attacks"
