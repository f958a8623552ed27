"""What a run's figures come to, in sentences. Each names its metric, and quotes figures that a table shows."""

from collections.abc import Iterator, Mapping

from fedids.detection.figures import Headline, ModelFigures, RunMetrics, Share
from fedids.recipes.schema import Recipe
from fedids.reports.document import percent
from fedids.reports.run_scores import macro_f1_name, own_f1, scored, worst_first
from fedids.wording import counted

# A smaller gap, in points, is called no difference. Two seeds often lie further apart.
_LEAST_GAP = 1.0


def findings(metrics: RunMetrics, recipe: Recipe) -> Iterator[str]:
    models = scored(metrics)
    yield from federating(metrics, recipe)
    if "pooled" in models and len(metrics["sites"]) > 1:
        yield _against_global("all rows pooled in one place", models["pooled"], models["global"])
    if metrics.get("own_site") and "hybrid" in models:
        yield _against_global("this site's hybrid", models["hybrid"], models["global"])
    yield from _unseen(models)
    yield from _weakest_site(metrics)
    if "global" in models and not metrics.get("planted"):
        yield from _twins(metrics.get("twin_share"), models["global"])
    yield _privacy(metrics, recipe)


def federating(metrics: RunMetrics, recipe: Recipe) -> Iterator[str]:
    """Whether a site is better off in the federation than with a model of its own rows alone."""
    models = scored(metrics)
    simulated = "data" in metrics and not metrics.get("own_site")
    if simulated and len(metrics["sites"]) == 1:
        yield "There is one site, so nothing was federated."
    elif "local" in models and "hybrid" in models:
        yield " ".join([_on_own_flows(models), *_unlike_baselines(metrics, recipe)])
        yield _on_all_flows(models)
    elif not simulated:
        yield "This run cannot say whether federating helped. A simulation can, with `fedids train --baselines`."
    elif not models:
        yield "Without test flows, this run cannot say whether federating helped."
    else:
        yield "This run cannot say whether federating helped. Add --baselines to train each site alone too."


def _on_own_flows(models: dict[str, ModelFigures]) -> str:
    text = _against_local("the sites' own test flows", macro_f1_name(models["global"]), models)
    if (rows := models["local"]["rows"]) < models["global"]["rows"]:
        text += f" Not every site has a local-only model, so those met only {counted(rows, 'flow')}."
    return text


def _on_all_flows(models: dict[str, ModelFigures]) -> str:
    everywhere = {kind: model["on_federation"] for kind, model in models.items()}
    flows = "all sites' test flows, which a site may meet later"
    return _against_local(flows, macro_f1_name(models["global"]), everywhere)


def _against_local(flows: str, metric: str, models: Mapping[str, Headline]) -> str:
    """A site may detect with either of the federation's models, so the better one counts."""
    hybrid, shared, local = (100 * (models[kind]["macro_f1"] or 0) for kind in ("hybrid", "global", "local"))
    gain = max(hybrid, shared) - local
    effect = "helped" if gain > 0 else "did not help"
    if abs(gain) < _LEAST_GAP:
        effect = "made little difference"
    return (
        f"Federating {effect} on {flows}: {metric} is {hybrid:.1f} with hybrids and {shared:.1f} with the global "
        f"model, against {local:.1f} with local-only models."
    )


def _unlike_baselines(metrics: RunMetrics, recipe: Recipe) -> Iterator[str]:
    if recipe.noised:
        yield "The baselines were trained without privacy, so the gap includes the cost of the noise."
    if "poison" in metrics:
        yield "The baselines were trained on clean rows, so the gap includes the harm of the poisoning."


def _against_global(described: str, model: ModelFigures, shared: ModelFigures) -> str:
    return f"With {described}, {macro_f1_name(model)} is {_f1(model)}, against {_f1(shared)} with the global model."


def _unseen(models: dict[str, ModelFigures]) -> Iterator[str]:
    """A model that calls everything an attack catches these too, so each figure comes with its false positives."""
    caught = []
    for kind, described in (("hybrid", "its hybrid"), ("local", "its local-only model")):
        if kind in models and (share := models[kind].get("unseen_detected")) is not None:
            fpr = percent(models[kind]["on_federation"]["binary"]["fpr"], 2)
            caught.append(f"{percent(share)}% with {described} (FPR {fpr}%)")
    if caught:
        yield f"On classes that a site never saw, binary recall is {' and '.join(caught)}, as a mean over the sites."


def _weakest_site(metrics: RunMetrics) -> Iterator[str]:
    if len(metrics["sites"]) < 2:
        return
    name, site = next(iter(worst_first(metrics["sites"]).items()))
    if (hybrid := own_f1(site, "hybrid")) is None:
        return
    text = f"The weakest hybrid is that of {name}, with a macro-F1 of {percent(hybrid)} over that site's classes"
    if (local := own_f1(site, "local")) is not None:
        text += f", against {percent(local)} with its local-only model"
    yield f"{text}."


def _twins(share: Share, shared: ModelFigures) -> Iterator[str]:
    if not share:
        return
    text = f"{share:.1%} of the test flows have an identical twin in training."
    without = shared["without_twins"]
    if without["macro_f1"] is not None:
        text += f" Without them, the global model's {macro_f1_name(shared)} goes from {_f1(shared)} to {_f1(without)}."
    yield text


def _privacy(metrics: RunMetrics, recipe: Recipe) -> str:
    summing = recipe.summing
    seen = f"only {summing.aggregation} sums" if summing.hidden else "each site's updates and counts"
    if spent := metrics["privacy"]:
        bound = f"Each record has differential privacy, with epsilon {spent['epsilon']:.2f} at delta {spent['delta']:g}"
    elif recipe.noised:
        bound = "Updates carry noise, but no differential privacy is claimed"
    else:
        bound = "No differential privacy is claimed"
    return f"The coordinator saw {seen}. {bound}."


def _f1(model: Headline) -> str:
    return str(percent(model["macro_f1"]))
