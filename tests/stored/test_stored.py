"""What a release stored must open whole in every later one. The files, made from synthetic flows, never change."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import fedids
from fedids.federation.coordinator.federation import Coordinator
from fedids.federation.coordinator.masked import MaskedSums
from fedids.federation.deployment.member import MEMBERSHIP, Membership
from fedids.federation.site.holding import hold_out
from fedids.federation.site.masking import Masking
from fedids.federation.site.policy import Policy, load_policy
from fedids.federation.site.site import Site
from fedids.federation.training import load_checkpoint, resumed_recipe
from fedids.federation.transport.flare import kits
from fedids.federation.transport.threads import Threads
from fedids.flows.synthetic.logs import write_log
from fedids.recipes.load import load_recipe
from fedids.recipes.schema import Recipe

FIRST = Path(__file__).with_name("format-1")
# Stopped runs, and the scores that the first release gave when it finished them.
MORE = Path(__file__).with_name("more-of-format-1")


def test_a_stored_run_gives_the_same_scores():
    for name, scores in json.loads((FIRST / "scores.json").read_text()).items():
        detector = fedids.load(FIRST / "run", None if name == "global" else name)
        np.testing.assert_allclose(detector.score(FIRST / "synthetic.conn.log"), scores, atol=1e-4)
    assert load_recipe(FIRST / "run/recipe.toml").learner_name == detector.detector.model.learner


def test_a_stored_checkpoint_goes_on(tmp_path):
    out, rounds = shutil.copytree(FIRST / "unfinished", tmp_path / "run"), []
    settings = {"rounds": 4, "hidden": [4], "edges": 2, "model": "autoencoder"}
    fedids.train(FIRST / "synthetic.conn.log", out, settings=settings, sites=2, resume=True, on_round=rounds.append)
    assert [state.round for state in rounds] == [3, 4]


@pytest.mark.parametrize("folder", [FIRST, FIRST.with_name("format-2")], ids=lambda folder: folder.name)
def test_a_stored_kit_opens(folder, monkeypatch):
    # No private key is committed: the kit was made with this one.
    monkeypatch.setattr(kits, "read_key", lambda path: Ed25519PrivateKey.from_private_bytes(bytes([3]) * 32))
    monkeypatch.setattr(kits, "datetime", SimpleNamespace(now=lambda zone: datetime(2027, 12, 1, tzinfo=UTC)))
    kit = kits.load_kit(folder / "kit")
    assert (kit.name, kit.roster.sites) == ("north", {"north": kit.public_key})
    assert load_policy(folder / "kit/policy.toml") == Policy()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("default", {"settings": {"rounds": 5, "hidden": [4], "edges": 2}}),
        ("fedavg", {"recipe": "fedavg", "settings": {"rounds": 5, "hidden": [4], "edges": 3, "score_digits": 3}}),
    ],
)
def test_the_command_that_began_a_run_in_the_first_release_ends_it_as_that_release_would(name, options, tmp_path):
    out = shutil.copytree(MORE / name, tmp_path / "run")
    run = fedids.train(MORE / "synthetic.csv", out, sites=2, resume=True, **options)
    for site, scores in json.loads((MORE / "scores.json").read_text())[name].items():
        detector = run.detector(None if site == "global" else site)
        np.testing.assert_allclose(detector.score(MORE / "synthetic.csv")[:20], scores, atol=2e-3)


def test_a_masked_deployment_of_the_first_release_goes_on_with_its_sites_in_step(tmp_path):
    folder = shutil.copytree(MORE / "deployed", tmp_path / "deployed")
    saved, flows, answers = load_checkpoint(folder), fedids.read_flows(MORE / "synthetic.csv"), {}
    recipe = resumed_recipe(saved, folder, None, {"rounds": 5, "hidden": [4], "edges": 2})
    for name in "abc":
        membership = Membership.load(folder / name / MEMBERSHIP)
        assert (membership.run, membership.recipe, membership.trained) == (saved.run, recipe, True)
        site = Site(name, hold_out(flows, recipe, 0.2, membership.secret), membership.secret, folder / name)
        answers[name] = Masking(name, site.answer, 3, ledger=folder / name / "unmasked.json").answer
    with ThreadPoolExecutor(1) as pool:
        transport = Threads(answers, pool)
        coordinator = Coordinator(transport, MaskedSums(transport, recipe, 3))
        replayed = next(coordinator.train(saved.state.replace(round=2)))
        *_, last = coordinator.train(saved.state)
    assert not replayed.history[-1].sites
    assert [(record.round, record.sites) for record in last.history] == [(round, 3) for round in range(1, 6)]
    assert last.learnt.values["afresh_after"] == 0


def test_a_checkpoint_opens_after_one_setting_was_removed_and_another_added(tmp_path):
    saved = load_checkpoint(MORE / "default")
    recipe = saved.state.plan.recipe
    flat = {key: value for key, value in recipe.flat().items() if key != "focal"} | {"retired": 1}
    with patch.object(Recipe, "flat", lambda self: flat):
        saved.save(tmp_path / "checkpoint.safetensors")
    assert b"retired" in (tmp_path / "checkpoint.safetensors").read_bytes()
    assert load_checkpoint(tmp_path).state.plan.recipe == recipe


def test_a_run_of_the_first_release_is_adapted_and_trained_further(tmp_path):
    run, log = FIRST / "run", write_log(tmp_path / "conn.log", seed=0, flows=2000, labelled=True)
    assert fedids.adapt(run, log, "office").metrics["gate"]["checks"]
    assert fedids.train(log, start_from=run, settings={"rounds": 1}).shared.model.learner == "network"
