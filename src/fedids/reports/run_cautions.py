"""What a reader must know before trusting a run's figures. The report and the command line both say it."""

from collections.abc import Iterator

from fedids.detection.figures import RELABELLING, RunMetrics
from fedids.recipes.schema import Recipe
from fedids.wording import listed

_MOST_NAMED = 20


def cautions(metrics: RunMetrics, recipe: Recipe) -> Iterator[str]:
    if not recipe.needs_labels:
        yield (
            "The model is an autoencoder. It learns from normal flows alone, alerts on what it cannot reproduce, and "
            "names no class of attack. A round's validation figure says how closely it reproduces normal flows."
        )
    yield from _hostile_sites(metrics)
    yield from curve_doubts(metrics)
    undone = [str(record["round"]) for record in metrics["rounds"] if record["rolled_back"]]
    if undone:
        yield f"Rounds that wrecked the model and were rolled back: {listed(undone)}."
    yield from _alerts(metrics, recipe)


def curve_doubts(metrics: RunMetrics) -> Iterator[str]:
    """Why the rounds' validation figures may differ from the truth."""
    if metrics["privacy"]:
        yield "The learning curve is noised, as is all that a private site sends."
    if "poison" in metrics and metrics["poison"]["kind"] in RELABELLING:
        yield "The learning curve rests partly on the hostile sites' false labels. Test scores use the true ones."
    elif metrics["suspects"] and "poison" not in metrics:
        yield "The learning curve may rest partly on the labels of suspect sites."


def _hostile_sites(metrics: RunMetrics) -> Iterator[str]:
    if poison := metrics.get("poison"):
        text = f"Simulated {poison['kind']} poisoning at {listed(poison['sites'], _MOST_NAMED)}."
        missed = poison.get("triggered_attacks_missed")
        if missed is not None:
            text += f" Of the attacks that carry the trigger, {missed:.1%} pass as benign."
        yield text
    if metrics["suspects"]:
        yield f"Suspect sites, screened out of most rounds: {listed(metrics['suspects'], _MOST_NAMED)}."


def _alerts(metrics: RunMetrics, recipe: Recipe) -> Iterator[str]:
    alerts = {kind: metrics["models"][kind]["alerts"] for kind in ("global", "hybrid") if kind in metrics["models"]}
    if silent := [kind for kind, shares in alerts.items() if shares["recall"] == 0]:
        remedy = "" if recipe.data.planted else " Give more flows, or raise alert_fpr."
        yield f"No test attack raised an alert with the {' or '.join(silent)} detector.{remedy}"
    # With planted attacks, the aim is a number of alerts and not a share of flows.
    aim = recipe.scoring.alert_fpr
    noisy = [
        f"{shares['fpr']:.2%} with the {kind}" for kind, shares in alerts.items() if (shares["fpr"] or 0) > 2 * aim
    ]
    if noisy and not recipe.data.planted:
        yield f"More benign test flows raise an alert than the aim of {100 * aim:g}%: {' and '.join(noisy)} detector."
