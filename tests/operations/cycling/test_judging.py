"""The gate of a site without labels, its verdicts, and going back."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("nvflare")

import fedids
from fedids import starter
from fedids.cli import app
from fedids.cli.federation_parties import parse_period
from fedids.detection import runs
from fedids.errors import InputError
from fedids.federation.deployment import member
from fedids.federation.deployment.member import Result
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.flows.context.enrichers import Context
from fedids.flows.synthetic.days import write_today
from fedids.operations.adapting.conversations import with_logged_flows
from fedids.operations.adapting.gate import Check, weighed
from fedids.operations.alerts.verdicts import Verdict
from fedids.operations.cycling import history
from fedids.operations.cycling.judging import Judging, install_starter


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    flows = fedids.read_flows(write_today(tmp_path_factory.mktemp("log") / "conn.log", 0, 3000))
    recipe, shared = runs.read_recipe(starter.RUN), runs.load_global(starter.RUN)
    holding = site_holding(flows, recipe, 0.2, 0, planting=Planting(episodes=300))
    return Result(recipe, shared, shared.replace(site="office"), runs.read_metrics(starter.RUN), holding)


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setattr(member, "write_report", lambda *_: None)
    install_starter(tmp_path, "office")
    return tmp_path


def offered(live, result, rise=0.0, marked=()):
    calibration = result.hybrid.calibration
    new = result.hybrid.replace(calibration=calibration.replace(threshold=calibration.threshold + rise))
    return Judging(live, result._replace(hybrid=new), marked, 2, np.random.default_rng(0)).decide()


def rise_of(run):
    return runs.load_detector(run).calibration.threshold - runs.load_global(starter.RUN).calibration.threshold


def rollback(*arguments):
    return CliRunner().invoke(app, ["rollback", *map(str, arguments)], catch_exceptions=False).stdout


def test_a_deaf_detector_is_refused_and_the_operator_can_overrule_that(live, result):
    decision = offered(live, result, rise=30)
    assert not decision.taken and "Planted attack flows" in decision.words
    assert rise_of(live) == 0
    rollback(live, "--to", "refused")
    assert rise_of(live) == pytest.approx(30)
    rollback(live)
    assert rise_of(live) == 0


def test_the_history_is_bounded_and_each_rollback_goes_one_further_back(live, result):
    for rise in (0.001, 0.002, 0.003, 0.004):
        assert offered(live, result, rise).taken
    assert len(rollback(live, "--list").split()) == 2
    for rise in (0.003, 0.002):
        rollback(live)
        assert rise_of(live) == pytest.approx(rise)
    with pytest.raises(InputError, match="no earlier detector"):
        rollback(live)
    with pytest.raises(InputError, match="Choose from: refused"):
        rollback(live, "--to", "../..")


def test_a_damaged_copy_does_not_replace_a_whole_detector(live, result):
    offered(live, result, 0.001)
    runs.detector_path(history.copies(live)[-1]).write_bytes(b"ruined")
    with pytest.raises(InputError, match="damaged"):
        rollback(live)
    assert rise_of(live) == pytest.approx(0.001)


@pytest.mark.parametrize("rise", [0, 30])
def test_a_false_alert_goes_whether_or_not_the_new_detector_is_taken(live, result, rise):
    old, suspects = result.hybrid, result.holding.suspect_values
    kinds = old.score(suspects).classes
    own = kinds == old.classes.index("beaconing")
    marked = [Verdict(False, "beaconing", old.fields, suspects[own])]
    result = result._replace(holding=replace(result.holding, suspect_values=suspects[~own]))
    assert offered(live, result, rise, marked).taken == (not rise)
    now = runs.load_detector(live)
    assert not now.alerts(suspects[own]).any()
    assert now.alerts(suspects[~own]).mean() > 0.9
    # A verdict that has been learnt adds no more trees.
    offered(live, result, 30, marked)
    np.testing.assert_equal(runs.load_detector(live).model.arrays, now.model.arrays)


def test_a_gain_on_real_flows_outweighs_a_loss_on_synthetic_ones_but_not_deafness():
    def passes(*checks):
        return all(check.passed for check in weighed(checks))

    quieter, same = Check("normal", 5000, 29, 0, True, gained=True), Check("normal", 5000, 29, 28, True)
    some, most = (Check("made-up", 1000, 1000, kept, False, price=0.5) for kept in (700, 200))
    assert passes(quieter, some)
    assert not passes(same, some)
    assert not passes(quieter, most)
    assert not passes(quieter, some, Check("real attacks", 100, 100, 60, False))


def test_periods():
    assert list(map(parse_period, ("24h", "30m", "20s", "1.5D"))) == [86_400, 1800, 20, 129_600]
    for text in ("24", "0s", "-1h", "daily", "999d"):
        with pytest.raises(InputError, match="--every"):
            parse_period(text)


def test_a_false_verdict_takes_in_its_conversations_other_flows_but_none_that_score_far_higher(result, tmp_path):
    flows, judge = fedids.read_flows(write_today(tmp_path / "conn.log", 0, 3000)), result.shared
    values = Context(judge.fields, ()).as_if_sorted(flows.about)
    margins, talks = judge.score(values).margins, flows.about.select("src", "dst", "dst_port", "proto").rows()
    longest = Counter(talk for talk, margin in zip(talks, margins, strict=True) if margin > 3).most_common(1)[0][0]
    own = np.flatnonzero([talk == longest for talk in talks])
    quietest, loudest = own[margins[own].argmin()], own[margins[own].argmax()]
    marked = [Verdict(False, "", judge.fields, values[[row]], {longest}) for row in (quietest, loudest)]
    true = replace(marked[1], attack=True)
    few, every, same = with_logged_flows([*marked, true], flows, judge, ())
    assert {row.tobytes() for row in every.values} == {row.tobytes() for row in values[own]}
    assert judge.score(few.values).margins.max() <= margins[quietest] + 1 < margins[loudest]
    assert same is true
