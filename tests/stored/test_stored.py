"""What a release stored must open whole in every later one. The files, made from synthetic flows, never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fedids
from fedids.monitoring.store import open_store
from fedids.recipes.load import load_recipe

RELEASES = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_run_gives_the_same_scores(folder):
    for name, scores in json.loads((folder / "scores.json").read_text()).items():
        detector = fedids.load(folder / "run", None if name == "global" else name)
        np.testing.assert_allclose(detector.score(folder / "synthetic.conn.log"), scores, atol=1e-4)
    assert load_recipe(folder / "run/recipe.toml") == detector.detector.recipe


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_a_stored_alert_store_has_all_its_alerts(folder, tmp_path):
    with open_store(Path(shutil.copy(folder / "alerts.sqlite", tmp_path))) as store:
        alerts = list(store.alerts("1"))
    assert (len(alerts), sum(alert.flows for alert in alerts)) == (8, 20)
