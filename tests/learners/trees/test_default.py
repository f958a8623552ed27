"""Trees as the default recipe."""

import subprocess
import sys
from textwrap import dedent

import numpy as np
import pytest
from scipy import stats

from fedids.errors import InputError
from fedids.federation.simulation import Simulation
from fedids.flows.table import Flows
from fedids.recipes.load import as_toml, load_recipe, parse_settings
from fedids.research.attacks.poisoning import Poison
from fedids.research.sources import make_sites
from tests.learners.trees.toys import CLASSES, FIELDS, flows

FLOWS = Flows("toys", "table", FIELDS, *flows(2000, noise=0.05), CLASSES)


def test_a_networks_setting_is_refused_with_the_remedy():
    with pytest.raises(InputError, match="--recipe network"):
        load_recipe("default", {"hidden": [32]})
    assert load_recipe("default", {"model": "cnn"}) == load_recipe("network", {"model": "cnn"})


def test_monotone_fields_can_be_set_and_stored(tmp_path):
    recipe = load_recipe("default", parse_settings(["monotone=size,-gap"]))
    (tmp_path / "recipe.toml").write_text(as_toml(recipe))
    assert load_recipe(tmp_path / "recipe.toml").learner.directions == {"size": 1, "gap": -1}


def test_jax_is_never_imported_and_scoring_needs_no_numba(tmp_path):
    values, labels = flows(400)
    rows = np.column_stack([values[:, :2], labels > 0])
    np.savetxt(tmp_path / "flows.csv", rows, "%g", ",", header="size,rate,label", comments="")
    training = "fedids.train('flows.csv', 'run', sites=3, settings={'rounds': 2})"
    scoring = """
        loaded = fedids.load('run')
        loaded.predict('flows.csv')
        assert 'numba' not in sys.modules
    """
    for step in (training, dedent(scoring)):
        code = f"import sys, numpy, fedids\n{step}\nassert 'jax' not in sys.modules"
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def membership_auc(name, **settings):
    """The loss attack of Yeom et al. on flows with random labels, which a model can only learn by heart."""
    values = flows(1500)[0]
    table = Flows("toys", "table", FIELDS, values, np.random.default_rng(1).integers(2, size=1500, dtype="i2"), CLASSES)
    recipe = load_recipe(name, settings)
    holdings = make_sites({"toys": table}, recipe, 0, 3, test_fraction=0.5)
    detector = Simulation(holdings, recipe).run().shared
    rightness = detector.score(table.matrix(detector.fields)).margins * np.where(table.labels > 0, 1, -1)
    members, others = (np.concatenate([each.parts[part] for each in holdings.values()]) for part in (0, 2))
    return stats.mannwhitneyu(rightness[members], rightness[others]).statistic / len(members) / len(others)


def test_by_default_trees_give_away_less_about_who_was_in_them_than_the_network():
    trees = membership_auc("default", hybrid_trees=0)
    assert trees < membership_auc("network", hybrid_steps=0)
    # It is stopping early that protects them.
    assert membership_auc("default", hybrid_trees=0, tree_patience=0, rounds=60) > max(0.8, trees + 0.1)


def test_trees_that_a_hostile_site_has_spoilt_are_not_kept():
    recipe = load_recipe("default", {"rounds": 6, "hybrid_trees": 0})
    outcome = Simulation(make_sites({"toys": FLOWS}, recipe, 0, 4), recipe, poison=Poison("sign-flip", 0.25)).run()
    assert outcome.state.history[-1].validation_accuracy < 0.5
    assert len(outcome.shared.model.arrays["margin.splits"]) == 0
    assert "No tree told attacks from benign flows" in " ".join(outcome.shared.notes)
