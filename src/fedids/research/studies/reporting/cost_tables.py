"""The tables of what a study's arms cost in rounds, bytes and time."""

from fedids.reports.document import Row, tabled
from fedids.reports.parts import Parts
from fedids.research.studies.reporting.columns import mean
from fedids.research.studies.result import ArmResult, StudyResult


def accuracy_name(result: StudyResult) -> str:
    """The validation accuracy that curves show, and that costs are counted to."""
    return "binary accuracy" if result["target_on"] == "binary" else "accuracy over the classes"


def cost_parts(name: str, arms: list[ArmResult], result: StudyResult) -> Parts:
    """`name` begins the name of each file."""
    note = "In virtual time, a round takes an ordinary site 1. "
    if any(arm["costs"].get("variance") for arm in arms):
        note += f"The variance is that of the change in validation {accuracy_name(result)}, in points, over the second "
        note += "half of the rounds. "
    note += "Times were taken while other cells ran; the last two are for scoring with a hybrid."
    yield from tabled(f"{name}-costs", "Costs of a whole run", map(_run_row, arms), note)

    title = f"Costs to a validation {accuracy_name(result)} of {100 * result['target']:g}%"
    note = "Means over the runs that reach it, so they flatter a variant that does so only in some."
    yield from tabled(f"{name}-target", title, (_target_row(arm, result["target"]) for arm in arms), note)

    note = (
        "Computed, not measured on a network: one site's training time, plus the counted bytes at that rate. Own: each "
        "site has such a link. Shared: all traffic passes through one, at the coordinator. Round trips are not "
        "counted, and trees take one for each level."
    )
    rows = (_link_row(arm) for arm in arms if "own_link" in arm["costs"])
    yield from tabled(f"{name}-links", "A round on a thin link", rows, note)


def _run_row(arm: ArmResult) -> Row:
    costs = arm["costs"]
    return {
        "Variant": arm["label"],
        "Rounds run": mean(costs["rounds"], ",.0f"),
        "Virtual time": mean(costs["clock"]),
        "MB uploaded": mean(costs["megabytes_up"]),
        "Round-to-round variance": mean(costs.get("variance"), ".3f"),
        "One flow (ms)": mean(costs["one_flow_ms"], ".2f"),
        "In a batch (µs)": mean(costs["batched_us"]),
    }


def _target_row(arm: ArmResult, target: float) -> Row:
    to_target = arm["costs"].get("to_target", {})
    return {
        "Variant": arm["label"],
        "Runs that reach it": _reaching(arm, target),
        "Rounds": mean(to_target.get("rounds")),
        "MB, both ways": mean(to_target.get("megabytes")),
        "Seconds": mean(to_target.get("seconds")),
        "Virtual time": mean(to_target.get("clock")),
    }


def _reaching(arm: ArmResult, target: float) -> str:
    if arm["doubts"]:
        return f"cannot be told: {', '.join(arm['doubts'])}"
    if all(score is None for score in arm["learning"][1:]):
        return "cannot be told: no validation score"
    untrained = arm["costs"]["untrained_accuracy"]["values"]
    fair = sum(score < target for score in untrained)
    if not fair:
        return f"{min(untrained):.1%} takes no training, so raise the target"
    reached = len(arm["costs"]["to_target"]["rounds"]["values"]) if "to_target" in arm["costs"] else 0
    text = f"{reached} of {fair}"
    return text if fair == len(untrained) else f"{text}; in {len(untrained) - fair} more it takes no training"


def _link_row(arm: ArmResult) -> Row:
    costs = arm["costs"]
    row: Row = {
        "Variant": arm["label"],
        "Sites": mean(costs["sites"], ",.0f"),
        "MB a round": mean(costs["megabytes_a_round"], ",.2f"),
        "Simulated round (s)": mean(costs["seconds_a_round"], ".2f"),
    }
    for kind, by_link in (("Own", costs["own_link"]), ("Shared", costs["shared_link"])):
        for link, seconds in by_link.items():
            row[f"{kind} {link} Mbps (s)"] = mean(seconds, ".2f")
    return row
