import numpy as np
import polars as pl
import pytest

from fedids.errors import InputError
from fedids.federation.site.unlabelled.choice import calls_for_planting
from fedids.federation.site.unlabelled.holding import Planting, site_holding
from fedids.flows.options import Reading
from fedids.flows.read import read_flows
from fedids.recipes.load import load_recipe
from tests.starter.behaviours import ATTACKS, browsing, write

RECIPE = load_recipe("behaviour")


@pytest.fixture
def infected(tmp_path):
    beacons = ATTACKS["a dead controller"][1], ATTACKS["a jittered beacon on the web"][1]
    other = beacons[1].with_columns(pl.lit("10.0.0.6").alias("id.orig_h"))
    return write(tmp_path / "conn.log", beacons[0], other, browsing(), browsing(src="10.0.0.6"))


def held(log, rules=None, **planting):
    flows = read_flows(log, Reading(rules=rules))
    return site_holding(flows, RECIPE, 0.2, 0, planting=Planting(episodes=100, **planting))


def own(holding):
    about = holding.flows.about.with_columns(label=np.array(holding.flows.classes)[holding.flows.labels])
    return about.drop_nulls("src")


def test_an_infection_is_set_aside_from_its_first_flow_and_the_operator_is_told(infected):
    holding = held(infected)
    # The host with the high alert teaches nothing, and the other one all but its beacon.
    assert set(own(holding)["src"]) == {"10.0.0.6"}
    assert "198.18.0.9" not in own(holding)["dst"]
    assert "beaconing from 10.0.0.5 to 198.18.0.9 port 4444 (high)" in " ".join(holding.notes)


def test_what_the_operator_vouches_for_is_learnt_as_normal(infected, tmp_path):
    assert 4444 in own(held(infected, normal=True))["dst_port"]
    rules = tmp_path / "rules.toml"
    rules.write_text('[[rule]]\nclass = "benign"\nport = 4444\n[[rule]]\nclass = "botnet"\ndst = "198.18.0.9"\n')
    found = own(held(infected, rules)).filter(dst="198.18.0.9")
    assert set(found.select("dst_port", pl.col("label") == "benign").rows()) == {(4444, True), (443, False)}
    assert "attack" in found["label"]


def test_own_flows_are_split_by_time_and_no_episode_straddles_the_parts(infected):
    holding = held(infected)
    ends = [holding.flows.about["end"][rows] for rows in holding.parts]
    assert ends[0].max() <= ends[1].min() <= ends[1].max() <= ends[2].min()
    # Episodes follow one another, so each part must be one run of planted rows.
    planted = [rows[holding.flows.about["end"][rows].is_null().to_numpy()] for rows in holding.parts]
    assert planted[0].max() < planted[1].min() <= planted[1].max() < planted[2].min()


def test_a_table_without_addresses_cannot_be_planted_in():
    with pytest.raises(InputError, match="lacks addresses or times"):
        site_holding(read_flows(pl.DataFrame({"size": np.random.default_rng(0).random(50)})), RECIPE, 0.2, 0)


def test_attacks_are_planted_unless_every_site_has_labels_or_one_has_no_addresses():
    labelled, benign, bare = (True, True, ["benign", "scan"]), (True, True, ["benign"]), (True, False, [])
    assert calls_for_planting([bare]) and calls_for_planting([labelled, bare]) and calls_for_planting([benign])
    assert not calls_for_planting([labelled, benign])
    assert not calls_for_planting([bare, (False, True, ["benign", "scan"])])
