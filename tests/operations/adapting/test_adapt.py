from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import fedids
from fedids.cli import app
from fedids.detection import runs
from fedids.detection.loaded import LoadedDetector
from fedids.files import locked
from fedids.operations.adapting import gate, refresh
from fedids.operations.storing.store import Verdict
from fedids.reports.report import write_report
from tests.federations import LEARNERS
from tests.learnt import SETTINGS, learnt, logs


@pytest.fixture(scope="module", params=LEARNERS)
def learner(request):
    return request.param


@pytest.fixture(scope="module")
def run(learner):
    return learnt(learner)[0]


@pytest.fixture(scope="module")
def today():
    return fedids.read_flows(logs()[1])


def names(flows):
    return np.array(flows.classes)[flows.labels]


def relabelled(flows, **changes):
    """Without the labels at other depths, from which the old ones would be made again."""
    return replace(flows, lineages=(), **changes)


def only(flows, kept):
    return relabelled(flows, values=flows.values[kept], labels=flows.labels[kept], about=flows.about.filter(kept))


def unlabelled(flows):
    return relabelled(flows, labels=np.full(len(flows), -1, np.int16))


def recalls(detector, flows):
    raised = detector.alerts(flows)
    return {name: raised[names(flows) == name].mean() for name in flows.classes if name != "benign"}


def assert_remembers(new, old, flows):
    before = recalls(old, flows)
    assert np.mean(list(before.values())) > 0.5
    assert not {name: (before[name], now) for name, now in recalls(new, flows).items() if now < before[name] - 0.05}


def with_threshold(detector, threshold):
    return detector.replace(calibration=detector.calibration.replace(threshold=threshold))


def test_a_new_site_gets_a_whole_run_of_its_own(run, today, tmp_path):
    out = tmp_path / "new"
    result = CliRunner().invoke(app, ["adapt", str(run), str(logs()[1]), "--site", "new", "--out", str(out), "--force"])
    assert "Normal flows that alert" in result.stdout
    own = fedids.load(out).detector
    assert own.site == "new"
    assert "hybrid" in own.learner.parts(own.model)
    np.testing.assert_equal(runs.load_global(out).model.arrays, runs.load_global(run).model.arrays)
    assert runs.read_metrics(out)["models"]["hybrid"]["accuracy"] > 0.9
    with pytest.raises(fedids.InputError, match="already exists"):
        fedids.adapt(run, today, "new", out)


@pytest.mark.parametrize("addresses", [True, False])
def test_an_attack_among_unlabelled_flows_still_alerts(run, today, addresses):
    flows = unlabelled(today if addresses else replace(today, about=today.about.drop("src")))
    assert_remembers(fedids.adapt(run, flows, "new").detector("new"), fedids.load(run), today)


def test_a_refresh_keeps_attacks_learnt_from_others(run, today):
    seen = only(today, np.isin(names(today), list(runs.read_metrics(run)["sites"]["office"]["classes"])))
    # Each has its own threshold, from other flows. What must not move is the scores.
    new, old = fedids.adapt(run, seen, "office").detector("office"), fedids.load(run, "office")
    assert_remembers(
        replace(new, detector=with_threshold(new.detector, old.detector.calibration.threshold)), old, today
    )


def test_an_unlabelled_refresh_keeps_the_sites_own_model(run, today):
    new = fedids.adapt(run, unlabelled(today), "office").hybrids["office"]
    old = fedids.load(run, "office").detector
    assert "own" in old.model.arrays
    np.testing.assert_equal(new.model.arrays, old.model.arrays)


def test_false_verdicts_silence_their_flows_at_little_cost(run, today, monkeypatch):
    old = fedids.load(run, "office")
    normal = only(today, names(today) == "benign")
    false = old.alerts(normal)
    flagged = normal.matrix(old.detector.fields)[false]
    assert len(flagged) >= 3
    marked = [Verdict(False, "attack", normal.fields, normal.values[false])]
    monkeypatch.setattr(refresh, "marked_in", lambda path: marked)
    new = fedids.adapt(run, unlabelled(today), "office", verdicts=run, force=True).detector("office")
    assert new.alerts(normal)[false].mean() < 0.2
    # A threshold that silenced as many would cost far more, and the gate lets no large loss through.
    blunt = LoadedDetector(with_threshold(old.detector, np.quantile(old.detector.score(flagged).margins, 0.8)))
    was, now, crude = (np.mean(list(recalls(each, today).values())) for each in (old, new, blunt))
    assert was - now < (was - crude) / 2
    assert_remembers(fedids.adapt(run, unlabelled(today), "office", verdicts=run).detector("office"), old, today)


def test_the_gate_refuses_a_deaf_or_a_noisy_detector(run, today):
    recipe = runs.read_recipe(run)
    old, everything, none = runs.load_global(run), np.arange(len(today)), np.arange(0)

    def failed(new, held):
        return [check.name for check in gate.compare(old, new, recipe, today, held, none) if not check.passed]

    assert failed(old, everything) == []
    assert failed(with_threshold(old, -10), everything) == ["Normal flows that alert"]
    assert len(failed(with_threshold(old, 32), everything)) == len(old.classes) - 1
    # With no attack among the held-back flows, made-up ones must show the loss.
    assert len(failed(with_threshold(old, 32), everything[names(today) == "benign"])) == len(old.classes) - 1


def test_replace_keeps_a_copy_and_changes_nothing_for_a_worse_detector(run, today, tmp_path):
    live, bad = tmp_path / "live", tmp_path / "bad"
    fedids.adapt(run, unlabelled(today), "office", live)
    first = runs.detector_path(live).read_bytes()
    assert fedids.adapt(live, unlabelled(today), "office", replace=live, seed=1).metrics["gate"]["taken"]
    (copy,) = (live / "previous").iterdir()
    assert runs.detector_path(copy).read_bytes() == first

    shared = runs.load_global(run)
    arrays = {
        name: array * 0 if name.endswith(("weights", "leaves", "values")) else array
        for name, array in shared.model.arrays.items()
    }
    blank = shared.replace(model=shared.model.replace(arrays=arrays))
    runs.write_run(bad, runs.read_recipe(run), blank, [], runs.read_metrics(run), write_report)
    before = {path: path.read_bytes() for path in live.rglob("*.*") if path.is_file()}
    assert not fedids.adapt(bad, unlabelled(today), "office", replace=live).metrics["gate"]["taken"]
    assert before == {path: path.read_bytes() for path in live.rglob("*.*") if path.is_file()}

    with pytest.raises(fedids.InputError, match="own run"):
        fedids.adapt(run, today, "office", replace=run)
    with locked(live, ""), pytest.raises(fedids.InputError, match="another process"):
        fedids.adapt(live, today, "office", replace=live)


def test_a_class_that_the_run_lacks_is_not_taken_as_normal(run, today):
    renamed = relabelled(today, classes=tuple(name if name == "benign" else f"new {name}" for name in today.classes))
    result = fedids.adapt(run, renamed, "new")
    assert "--start-from" in result.metrics["sites"]["new"]["notes"][0]
    assert_remembers(result.detector("new"), fedids.load(run), today)


def test_starting_from_a_run_learns_a_class_and_keeps_one_that_is_gone(today, tmp_path, learner):
    tables = [fedids.read_flows(log) for log in logs()[0]]
    new, gone = (name for name in tables[-1].classes if name != "benign")

    def without(name):
        return [only(flows, names(flows) != name) for flows in tables]

    before = fedids.train(without(new), tmp_path / "before", recipe=learner, settings=SETTINGS[learner], threads=1)
    after = fedids.train(without(gone), tmp_path / "after", start_from=tmp_path / "before", threads=1)
    assert runs.read_recipe(tmp_path / "after") == runs.read_recipe(tmp_path / "before")
    assert after.shared.classes == (*before.shared.classes, new)
    assert gone in after.metrics["notes"][0]
    was, now = (each.detector().predict(today) == names(today) for each in (before, after))
    assert now[names(today) == new].mean() > 0.7
    for name in before.shared.classes:
        # A class that is gone fades. Left in the loss, it would vanish.
        assert now[names(today) == name].mean() > was[names(today) == name].mean() * (0.5 if name == gone else 0.85)
    with pytest.raises(fedids.InputError, match="--classes category"):
        fedids.train(tables, start_from=tmp_path / "before", classes="binary")
