"""A study's report."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fedids.detection.metrics import Metrics
from fedids.experiments.studies.significance import compare
from fedids.experiments.studies.transfer import AS_IT_IS
from fedids.web import charts, parts
from fedids.web.document import Document, Figure, Number, Section, count, listed, percent, tabled
from fedids.web.parts import KINDS, Parts

_NAMES = {"accuracy": "Accuracy", "macro_precision": "Macro precision", "macro_recall": "Macro recall"}
_NAMES |= {"macro_f1": "Macro-F1", "macro_auc": "Macro AUC", "worst_site": "Worst site's macro-F1"}
_CLASSES = tuple(_NAMES)
_NAMES |= {"binary_accuracy": "Binary accuracy", "binary_precision": "Precision", "binary_recall": "Recall"}
_NAMES |= {"binary_f1": "Attack F1", "binary_macro_f1": "Binary macro-F1", "binary_auc": "AUC", "binary_fpr": "FPR"}
_BINARY = tuple(_NAMES)[len(_CLASSES) :]
_NAMES |= {"binary_fnr": "FNR", "alerts_recall": "Alert recall", "alerts_fpr": "Alert FPR"}
_NAMES |= {"family_macro_f1": "Family macro-F1", "unseen_detected": "Unseen attacks caught"}
_AWAY = "family_macro_f1", "binary_macro_f1", "binary_recall", "binary_fpr", "unseen_detected"
_INTERVAL = "Means over the runs, ± half the 95% interval."
# Arms whose curves are drawn together, and whose classes are shown.
_MOST_ARMS = len(charts.COLOURS)


def study_document(result: Metrics) -> Document:
    sections = [
        Section(group["name"], list(_group(f"{i}-{_slug(group['name'])}", group, result)))
        for i, group in enumerate(result["groups"], 1)
    ]
    sections.insert(0, Section("Across data sets", list(_transfers(result["transfers"]))))
    sections.append(Section("Searches", list(_searches(result))))
    sections.append(Section("Data", parts.audits(result["data"])))
    sections.append(Section("What --full changes", [f"{result['full_form']}."] * bool(result["full_form"])))
    findings = [*map(_loss, result["transfers"]), *(_finding(group, result) for group in result["groups"])]
    title = f"fedids study: {result['title']}. Seeds: {listed(list(map(str, result['seeds'])), 10)}"
    return Document(title, _verdict(result), findings, sections, list(_cautions(result)), about=result["about"])


def _share(figures: Metrics, name: str) -> Number:
    found = figures.get(name, {})
    return percent(found.get("mean"), 1 + name.endswith("fpr"), found.get("margin"))


def _shares(figures: Metrics, *names: str) -> dict[str, Number]:
    return {_NAMES[name]: _share(figures, name) for name in names}


def _mean(figures: Metrics, name: str, spec: str = ",.1f") -> Number:
    return Number(figures.get(name, {}).get("mean"), spec)


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-")


def _metric(result: Metrics) -> str:
    return (name := _NAMES[result["metric"]])[0].lower() + name[1:]


def _ranked(group: Metrics, result: Metrics) -> list[tuple[str, Metrics]]:
    models = {arm["label"]: arm["models"][result["detector"]] for arm in group["arms"]}
    return sorted(models.items(), key=lambda pair: -(_share(pair[1], result["metric"]).value or 0))


def _verdict(result: Metrics) -> str:
    if result["transfers"]:
        away = {
            item["label"]: _share(item["mean"]["away"][AS_IT_IS], "binary_macro_f1") for item in result["transfers"]
        }
        best = max(away, key=lambda label: away[label].value or 0)
        return f"On data sets that it never trained on, “{best}” does best, with a binary macro-F1 of {away[best]}."
    rankings, metric = [_ranked(group, result) for group in result["groups"]], result["metric"]
    contests = [ranked for ranked in rankings if len(ranked) > 1]
    if len(contests) > 1:
        label, wins = Counter(ranked[0][0] for ranked in contests).most_common(1)[0]
        return f"Of the variants, “{label}” has the highest {_metric(result)} in {wins} of {len(contests)} comparisons."
    label, model = (contests or rankings)[0][0]
    if not contests:
        return f"“{label}” has a {_metric(result)} of {_share(model, metric)} on {result['groups'][0]['name']}."
    return f"“{label}” leads in {_metric(result)}, with {_share(model, metric)}; {_doubt(contests[0], metric)}."


def _doubt(ranked: list[tuple[str, Metrics]], metric: str) -> str:
    scores = [model[metric]["values"] for _, model in ranked[:2] if metric in model]
    p = compare(*scores)["t_p"] if len(scores) == 2 else None
    return "the gap is untested" if p is None else f"the gap is{' not' * (p >= 0.05)} significant (p = {p:.2g})"


def _finding(group: Metrics, result: Metrics) -> str:
    metric, ranked = result["metric"], _ranked(group, result)
    text = f"{group['name']}: “{ranked[0][0]}” reaches {_share(ranked[0][1], metric)}"
    if len(ranked) > 1:
        text += f" and the next, “{ranked[1][0]}”, {_share(ranked[1][1], metric)}; {_doubt(ranked, metric)}"
    baselines = {
        f"{KINDS.get(kind, kind)} for “{arm['label']}”": _share(model, metric)
        for arm in group["arms"]
        for kind, model in arm["models"].items()
        if kind not in ("global", "hybrid")
    }
    if baselines:
        name = max(baselines, key=lambda name: baselines[name].value or 0)
        text += f". The best baseline, {name}, reaches {baselines[name]}"
    return f"{text}."


def _loss(item: Metrics) -> str:
    home, *away = ((way, _share(scores, "binary_macro_f1")) for way, scores in _ways(item["mean"]).items())
    remedies = "; ".join(f"{way}: {score}" for way, score in away[1:])
    return f"“{item['label']}” has a binary macro-F1 of {home[1]} at home and {away[0][1]} away ({remedies})."


def _cautions(result: Metrics) -> Iterator[str]:
    if result["full_form"]:
        yield "This is the study's cut form, not the one that --full runs."
    if result["forced"]:
        yield f"Set on every variant, in place of the file's values: {result['forced']}."
    if result["failures"]:
        yield f"{len(result['failures'])} cells failed and are in no figure: {listed(result['failures'], 3)}"
    yield from parts.data_cautions(result["data"])


def _group(name: str, group: Metrics, result: Metrics) -> Parts:
    arms, metric = group["arms"], result["metric"]
    label = f"{_NAMES[metric]} (%)"
    models: list[tuple[dict, Metrics]] = [
        ({"Variant": arm["label"], "Model": KINDS.get(kind, kind)}, model)
        for arm in arms
        for kind, model in arm["models"].items()
    ]
    scores = {f"{head['Variant']} · {head['Model']}": _share(model, metric) for head, model in models}
    if any(score.value is not None for score in scores.values()):
        yield Figure(f"{name}-scores", label, charts.intervals(scores, label), _INTERVAL, wide=True)
    runs = " or ".join(sorted({str(len(arm["cells"])) for arm in arms}))
    rows = (head | _shares(model, *_CLASSES) for head, model in models)
    yield from tabled(f"{name}-classes", "All classes (%)", rows, f"{_INTERVAL} Runs of each: {runs}.")
    rows = (head | _shares(model, *_BINARY) for head, model in models)
    yield from tabled(f"{name}-binary", "Attack against benign, at a score of 0.5 (%)", rows)
    rows = (
        head
        | _shares(model, "binary_fnr", "alerts_recall", "alerts_fpr")
        | {f"{_NAMES[metric]} without twins": _share(model.get("without_twins", {}), metric)}
        | {f"{_NAMES[metric]} on all sites' flows": _share(model.get("on_federation", {}), metric)}
        for head, model in models
    )
    twins = f"{_share(arms[0]['other'], 'twin_share')}% of the test flows have an identical twin in training."
    yield from tabled(f"{name}-alerts", "Alerts, twins and other sites' flows (%)", rows, twins)
    rows = (
        {"Variant": arm["label"], "Site": site, "Model": KINDS.get(kind, kind)}
        | _shares(model, "binary_macro_f1", "macro_f1", "binary_recall", "binary_fpr")
        for arm in arms
        for site, kinds in arm["sites"].items()
        for kind, model in kinds.items()
        if kind in arm["models"]
    )
    yield from tabled(f"{name}-sites", "Each data set as a site, on its own test flows (%)", rows)
    yield from _extras(name, arms)
    yield from _tests(name, group, result)
    yield from _costs(name, arms, result["target"])
    drawn = {arm["label"]: arm for arm in arms[:_MOST_ARMS]}
    learning = {label: arm["learning"] for label, arm in drawn.items()}
    yield from parts.learning(f"{name}-learning", "Learning curves", learning, "Binary accuracy (%)")
    yield from parts.curves(f"{name}-", {label: arm["first"] for label, arm in drawn.items()}, ", first run")
    for i, (label, arm) in enumerate(drawn.items(), 1):
        yield from parts.class_table(f"{name}-{i}-each-class", f"Each class: {label} (%)", arm, folded=True)
        figure = parts.confusion(f"{name}-{i}-confusion", f"Confusion matrix, first run: {label}", arm["first"])
        yield replace(figure, folded=i > 1)
    yield from parts.class_mix(f"{name}-mix", "Each site's class mix, first run", arms[0]["first"]["class_mix"])
    yield from parts.grouped({arm["label"]: arm["first"]["notes"] for arm in arms})


def _extras(name: str, arms: list[Metrics]) -> Parts:
    rows = [
        {"Variant": arm["label"], "Epsilon": _mean(other.get("privacy", {}), "epsilon", ".2f")}
        | {"Triggered attacks missed (%)": _share(other.get("poison", {}), "triggered_attacks_missed")}
        | {"Test flows of other families": _mean(other.get("home", {}), "unseen_rows", ",.0f")}
        | {"Of those, caught (%)": _share(other.get("home", {}), "unseen_detected")}
        for arm in arms
        if (other := arm["other"]).keys() - {"twin_share"}
    ]
    yield from tabled(f"{name}-extras", "Further figures of the global model", rows)


def _tests(name: str, group: Metrics, result: Metrics) -> Parts:
    rows = (
        {"Against": test["label"], "Model": KINDS.get(test["kind"], test["kind"])}
        | {"Lead (points)": percent(test["difference"], 2), "t-test p": Number(test["t_p"], ".2g")}
        | {"Mann-Whitney p": Number(test["u_p"], ".2g"), "Cohen's d": Number(test["d"], ".2f")}
        for test in group["tests"]
    )
    note = (
        "Two-sided, with Welch's t, and not corrected for the number of tests. Runs share training rows, so the tests "
        "are somewhat too eager. With three runs a side, Mann-Whitney's exact p cannot fall below 0.1."
    )
    title = f"The {_metric(result)} of “{group['arms'][0]['label']}” ({result['detector']}) against the rest"
    yield from tabled(f"{name}-tests", title, rows, note)


def _costs(name: str, arms: list[Metrics], target: float) -> Parts:
    costs = {arm["label"]: arm["costs"] for arm in arms}
    rows = (
        {"Variant": label, "Runs that reach it": count(len(to.get("rounds", {}).get("values", ())))}
        | {"Rounds to it": _mean(to, "rounds"), "MB to it": _mean(to, "megabytes")}
        | {"Seconds to it": _mean(to, "seconds"), "Virtual time to it": _mean(to, "clock")}
        | {"Rounds run": _mean(cost, "rounds", ",.0f"), "MB uploaded": _mean(cost, "megabytes_up")}
        | {"Round-to-round variance": _mean(cost, "variance", ".3f")}
        | {"One flow (ms)": _mean(cost, "one_flow_ms", ".2f"), "In a batch (µs)": _mean(cost, "batched_us")}
        for label, cost in costs.items()
        for to in [cost.get("to_target", {})]
    )
    note = (
        "Means over the runs that reach it. In virtual time, a round takes an ordinary site 1. The variance is that of "
        "the change in validation accuracy, in points, over the second half of the rounds. Times were taken while "
        "other cells ran; the last two are for scoring with a hybrid."
    )
    yield from tabled(f"{name}-costs", f"Costs, to a binary validation accuracy of {100 * target:g}%", rows, note)
    rows = (
        {
            "Variant": label,
            "Sites": _mean(cost, "sites", ",.0f"),
            "MB a round": _mean(cost, "megabytes_a_round", ",.2f"),
        }
        | {"Simulated round (s)": _mean(cost, "seconds_a_round", ".2f")}
        | {
            f"{kind.capitalize()} {link} Mbps (s)": _mean(cost[f"{kind}_link"], link, ".2f")
            for kind in ("own", "shared")
            for link in cost[f"{kind}_link"]
        }
        for label, cost in costs.items()
        if "own_link" in cost
    )
    note = (
        "Computed, not measured on a network: one site's training time, plus the counted bytes at that rate. Own: each "
        "site has such a link. Shared: all traffic passes through one, at the coordinator."
    )
    yield from tabled(f"{name}-links", "A round on a thin link", rows, note)


def _ways(scores: Metrics) -> Mapping[str, Metrics]:
    return {"at home": scores["home"]} | scores["away"]


def _transfers(transfers: list[Metrics]) -> Parts:
    note = (
        "Family macro-F1 is over those of benign, DoS/DDoS, reconnaissance and brute force that both sides have. "
        "Binary scores are on all test flows. Unseen attacks are of families that the source model never trained on."
    )
    rows = (
        {"Variant": item["label"], "How": way} | _shares(scores, *_AWAY)
        for item in transfers
        for way, scores in _ways(item["mean"]).items()
    )
    yield from tabled("transfer", "Mean over the pairs of source and target (%)", rows, f"{_INTERVAL} {note}")
    for i, item in enumerate(transfers, 1):
        name, sources = f"transfer-{i}-{_slug(item['label'])}", item["sources"]
        cells = {(s, target): ways[AS_IT_IS] for s, own in sources.items() for target, ways in own["away"].items()}
        if item["regime"] == "across":
            cells |= {(source, source): own["home"] for source, own in sources.items()}
            for figure in _AWAY[:2]:
                shares = [[_mean(cells.get((s, t), {}), figure).value for t in sources] for s in sources]
                svg = charts.heat_map(list(sources), list(sources), np.array(shares, float), "Trained on", "Tested on")
                yield Figure(f"{name}-{figure}", f"{_NAMES[figure]}: {item['label']}", svg, "With the source's scaler.")
    for summarised in (True, False):
        rows = (
            {"Variant": item["label"], "Trained on": source, "Tested on": target, "How": way * (not summarised)}
            | {"Families": _mean(scores, "families", ".0f")}
            | _shares(scores, *_AWAY)
            for item in transfers
            for source, own in item["sources"].items()
            for target, ways in ({source: {AS_IT_IS: own["home"]}} | own["away"]).items()
            for way, scores in ways.items()
            if (way == AS_IT_IS) == summarised
        )
        name, how = ("pairs", "with the source's scaler") if summarised else ("remedies", "adapted to the target")
        yield from tabled(f"transfer-{name}", f"Each pair, {how} (%)", rows, folded=not summarised)
    used = (own["features"] for item in transfers for own in item["sources"].values())
    yield from dict.fromkeys(f"Trained on {len(names)} features: {listed(names, 12)}." for names in used)


def _searches(result: Metrics) -> Parts:
    for i, search in enumerate(result["searches"], 1):
        scores = search["validation"]
        rows = (
            {"Settings": label, f"Validation {_metric(result)}": _share(scores, label)}
            | {"Runs that chose it": count(search["chosen"].count(label))}
            for label in sorted(scores, key=lambda label: -scores[label]["mean"])
        )
        title = f"Search of “{search['label']}” on {' + '.join(search['data'])} (%)"
        yield from tabled(f"search-{i}", title, rows, "Each run chooses on its own validation flows, then tests once.")
