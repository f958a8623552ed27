"""What `coordinate` and `join` refuse and allow, with the parties on threads of this process."""

import random
import re
import threading
from concurrent.futures import Future
from contextlib import ExitStack

import polars as pl
import pytest

pytest.importorskip("nvflare")

import fedids
from fedids.detection import runs
from fedids.errors import InputError
from fedids.federation.deployment import coordinate as coordinating
from fedids.federation.deployment import member
from fedids.federation.deployment.conducting import deployed_recipe
from fedids.federation.deployment.coordinate import coordinate
from fedids.federation.deployment.join import join
from fedids.federation.site.policy import Policy
from fedids.federation.transport.flare import authority
from fedids.federation.transport.flare.coordinator_end import CoordinatorEnd
from fedids.federation.transport.flare.kits import load_kit
from fedids.federation.transport.flare.link import Link
from fedids.federation.transport.flare.offer import Offer
from fedids.flows.options import Reading
from fedids.flows.synthetic.logs import write_log
from fedids.learners.networks.stored import Trained
from fedids.parts.modules import load_modules
from tests.namespace import eventually, loopback_only
from tests.parts.conftest import EXAMPLES
from tests.registering import parts_restored

PLAIN = {"rounds": 2, "aggregation": "plain"}
NETWORK = PLAIN | {"model": "mlp", "steps": 10, "hybrid_steps": 0, "hidden": [16]}
PATIENCE = 120


def started(function, *arguments, **options):
    """On a daemon thread, so that a party that is left waiting cannot hang the tests."""
    result = Future()

    def run():
        try:
            result.set_result(function(*arguments, **options))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result


class Parties:
    def __init__(self, folder):
        self.folder, self.kit = folder, folder / "kits/coordinator"
        authority.init(folder / "kits", "127.0.0.1", 8002, ["a", "b"])
        self.log = write_log(folder / "conn.log", 0, 1000, labelled=True)

    def coordinate(self, out="run", **options):
        return started(coordinate, self.kit, self.folder / out, **options)

    def join(self, site, out=None, data=None, **policy):
        (self.folder / "kits" / site / "policy.toml").write_text(Policy(**policy).as_toml())
        kit, out = self.folder / "kits" / site, self.folder / (out or site)
        return started(join, kit, [str(data or self.log)], out, Reading(), 0.2)

    def offer(self, recipe, run="run"):
        kit = load_kit(self.kit)
        offer = Offer(run=run, recipe=recipe, quorum=3, sites=kit.roster.sites)
        return CoordinatorEnd(kit, offer, "127.0.0.1", PATIENCE, 0)


@pytest.fixture
def parties(tmp_path, monkeypatch):
    for module in (coordinating, member):
        monkeypatch.setattr(module, "write_report", lambda *_: None)
    with loopback_only(), ExitStack() as links:
        # After a failure, a party that is left waiting would keep dialling.
        start = Link.start
        monkeypatch.setattr(Link, "start", lambda link: (links.callback(link.close), start(link)))
        yield Parties(tmp_path)


def refusal(party):
    error = party.exception(PATIENCE)
    assert isinstance(error, InputError)
    return str(error)


def test_masking_is_the_default_and_only_a_setting_turns_it_off():
    assert deployed_recipe("default", {}).summing.aggregation == "masked"
    assert deployed_recipe(deployed_recipe("default", PLAIN), {}).summing.aggregation == "masked"
    for settings, message in [
        ({"combiner": "median", "algorithm": "fedavg"}, "aggregation=plain"),
        ({"aggregation": "encrypted"}, "simulations only"),
        ({"hybrid": "ensemble"}, "hybrid=own"),
        ({"model": "os.system"}, "no model"),
    ]:
        with pytest.raises(InputError, match=message):
            deployed_recipe("network", settings)


def test_two_sites_train_once_both_sides_agree_to_go_unmasked(parties):
    assert "fewer than 3" in refusal(parties.coordinate(quorum=2))
    coordinator = parties.coordinate(settings=NETWORK)
    assert "masking = false" in refusal(parties.join("a"))
    sites = [parties.join(site, masking=False) for site in "ab"]
    metrics, own = coordinator.result(PATIENCE), [site.result(PATIENCE) for site in sites]
    assert [record["sites"] for record in metrics["rounds"]] == [2, 2]
    assert metrics["models"]["global"]["rows"] == sum(each["models"]["global"]["rows"] for each in own)
    assert metrics["rounds"][1]["bytes_up"] == sum(each["rounds"][1]["bytes_up"] for each in own)
    assert "already exists" in refusal(parties.join("a", masking=False))

    asynchronous = {"aggregation": "plain", "buffer": 1}
    again = parties.coordinate("again", start_from=parties.folder / "run", settings=asynchronous, wait=300)
    sites = [parties.join(site, f"{site}2", masking=False) for site in "ab"]
    assert again.result(PATIENCE) and all(site.result(PATIENCE) for site in sites)
    assert runs.load_global(parties.folder / "again").model.open(Trained).hidden == (16,)


def test_a_privacy_budget_outlasts_the_run(parties):
    private = {"settings": NETWORK | {"epsilon": 2, "host_context": False}, "quorum": 1, "wait": 0}
    coordinator = parties.coordinate(**private)
    assert parties.join("a", masking=False, epsilon=2.5).result(PATIENCE)["privacy"]["epsilon"] <= 2
    assert coordinator.result(PATIENCE)["models"] == {}
    coordinator = parties.coordinate("again", **private)
    assert "allows 2.5" in refusal(parties.join("a", "a2", masking=False, epsilon=2.5))
    assert parties.join("a", "a2", masking=False, epsilon=4).result(PATIENCE) and coordinator.result(PATIENCE)


def test_a_late_site_with_other_features_is_told_both_sets(parties, caplog):
    table, go_on = parties.folder / "table.csv", threading.Event()
    pl.DataFrame({"width": range(200), "height": [1.5, 7] * 100, "label": ["benign"] * 150 + ["scan"] * 50}).write_csv(
        table
    )
    began = threading.Event()
    hold = {"on_round": lambda state: (began.set(), go_on.wait(PATIENCE)), "quorum": 1, "wait": 0}
    coordinator, first = parties.coordinate(settings=PLAIN, **hold), parties.join("a", masking=False)
    assert began.wait(PATIENCE)
    assert "Another join" in refusal(parties.join("a", "twice", masking=False))
    with caplog.at_level("INFO", "fedids"):
        late = parties.join("b", data=table, masking=False)
        eventually(lambda: "as b" in caplog.text)
    go_on.set()
    assert re.search(r"needs .*conn_state.* has .*height", refusal(late))
    assert coordinator.result(PATIENCE) and first.result(PATIENCE)


def test_a_site_loads_no_model_that_it_has_not_registered(parties):
    with parties.offer(deployed_recipe("network", {}).changed(model="subprocess.Popen")):
        assert "needs model='subprocess.Popen'" in refusal(parties.join("a"))


@pytest.mark.parametrize(
    "settings",
    [
        PLAIN | {"model": "bayes"},
        NETWORK | {"model": "gated", "gate_width": 8, "algorithm": "fedavg", "combiner": "sign-vote"},
    ],
)
@parts_restored()
def test_parts_of_ones_own_train_across_the_wire(parties, settings):
    load_modules(["combiners.py", "model.py", "learner.py"], EXAMPLES)
    coordinator = parties.coordinate(settings=settings, wait=300)
    sites = [parties.join(site, masking=False) for site in "ab"]
    assert [record["sites"] for record in coordinator.result(PATIENCE)["rounds"]] == [2, 2]
    assert all(site.result(PATIENCE)["models"]["hybrid"]["binary"]["auc"] > 0.8 for site in sites)


def test_a_stopped_run_resumes_with_its_own_settings_and_is_no_other_run(parties):
    def stop(state):
        raise OSError("stopped")

    coordinator = parties.coordinate(settings=PLAIN, on_round=stop, wait=300)
    sites = [parties.join(site, masking=False) for site in "ab"]
    assert str(coordinator.exception(PATIENCE)) == "stopped"
    assert "--resume" in refusal(parties.coordinate(settings=PLAIN))
    assert "other settings" in refusal(parties.coordinate(settings=PLAIN | {"rounds": 9}, resume=True))
    with parties.offer(deployed_recipe("default", PLAIN), "another"):
        assert all("another run" in refusal(site) for site in sites)
    coordinator = parties.coordinate(resume=True)
    sites = [parties.join(site, masking=False) for site in "ab"]
    assert [record["sites"] for record in coordinator.result(PATIENCE)["rounds"]] == [2, 2]
    assert all(site.result(PATIENCE) for site in sites)


def test_a_site_whose_log_is_out_of_order_is_refused_alone_and_both_ends_are_told_why(parties, caplog):
    earlier = parties.folder / "earlier"
    fedids.train(parties.log, earlier, settings={"rounds": 2}, threads=1)
    lines, shuffled = parties.log.read_text().splitlines(keepends=True), parties.folder / "shuffled.log"
    header, rows = [line for line in lines[:20] if line[0] == "#"], [line for line in lines if line[0] != "#"]
    random.Random(0).shuffle(rows)
    shuffled.write_text("".join(header + rows))
    coordinator = parties.coordinate(start_from=earlier, settings={"aggregation": "plain"}, quorum=1, wait=300)
    good, bad = parties.join("a", masking=False), parties.join("b", data=shuffled, masking=False)
    assert re.search(r"without b, because it lacks fields.*far from the order of their ends", refusal(bad))
    assert re.search(r"b is left out, because it lacks fields.*host context", caplog.text)
    assert [record["sites"] for record in coordinator.result(PATIENCE)["rounds"]] == [1, 1]
    assert good.result(PATIENCE)


def test_every_site_is_told_when_a_run_is_given_up(parties):
    coordinator = parties.coordinate(settings=PLAIN | {"monotone": ["no such field"]}, wait=300)
    sites = [parties.join(site, masking=False) for site in "ab"]
    assert "no such field" in refusal(coordinator)
    assert all(re.search("given the run up.*no such field", refusal(site)) for site in sites)
