"""Runs, messages and studies that name parts of one's own, in processes that have them and that do not."""

import csv
import io

import numpy as np
import pytest
from typer.testing import CliRunner

import fedids
from fedids.cli import app
from fedids.federation.protocol import wire
from fedids.federation.protocol.messages import Describe
from fedids.federation.site.policy import Policy
from fedids.federation.transport.flare.offer import Declining, Offer
from fedids.federation.transport.flare.terms import check_terms
from fedids.parts.modules import load_modules
from fedids.recipes.load import as_toml
from tests.learners.networks.toys import plain
from tests.parts.conftest import EXAMPLES
from tests.registering import parts_restored


def command(*arguments, modules=()):
    """As in a new process."""
    options = [word for name in modules for word in ("--module", EXAMPLES / name)]
    with parts_restored():
        result = CliRunner().invoke(app, list(map(str, [*arguments, *options])), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def train(flows, modules, *settings, recipe=None):
    file, run = flows.with_name("recipe.toml"), flows.with_name("run")
    file.write_text(as_toml(plain(hybrid_steps=3)))
    changes = [word for pair in settings for word in ("--set", pair)]
    command("train", flows, "--out", run, "--sites", 3, "--recipe", recipe or file, *changes, modules=modules)
    return run


def scores(run, flows, modules=()):
    text = command("detect", run, flows, "--all", "--format", "csv", "--site", "site-1", modules=modules)
    return np.array([float(row["score"]) for row in csv.DictReader(io.StringIO(text))])


def test_a_run_scores_without_its_combiner_and_loss_and_says_which_it_needs_to_train(flows):
    run = train(flows, ["combiners.py", "losses.py"], "combiner=trust", "trust_memory=0.5", "loss=proximal", "pull=1")
    assert "trust_memory = 0.5" in (run / "recipe.toml").read_text()
    assert not [file for file in run.rglob("*") if file.is_file() and b"Trust" in file.read_bytes()]
    assert len(scores(run, flows)) == 1500
    assert fedids.evaluate(run, flows)["accuracy"] > 0.9
    with pytest.raises(fedids.InputError, match="no loss 'proximal'"):
        fedids.adapt(run, flows, "new")

    load_modules(["losses.py"], EXAMPLES)
    fedids.adapt(run, flows, "new", run.with_name("adapted"), force=True)
    assert (run.with_name("adapted") / "recipe.toml").read_text().count("trust") == 2
    with pytest.raises(fedids.InputError, match="no combiner 'trust'"):
        fedids.train(flows, start_from=run)
    assert fedids.train(flows, start_from=run, settings={"combiner": "mean"}).metrics["rounds"]


@pytest.mark.parametrize(
    ("module", "recipe", "settings"),
    [("model.py", None, ("model=gated", "gate_width=12")), ("learner.py", "default", ("model=bayes", "smoothing=1"))],
)
def test_a_model_or_learner_scores_with_its_module_and_is_named_without(flows, module, recipe, settings):
    run = train(flows, [module], *settings, recipe=recipe)
    with pytest.raises(fedids.InputError, match=f"no model '{settings[0][6:]}'.*--module"):
        scores(run, flows)
    found = scores(run, flows, [module])
    load_modules([module], EXAMPLES)
    np.testing.assert_allclose(found, fedids.load(run, "site-1").score(flows), atol=1e-4)


def test_a_models_own_setting_shapes_it_and_cannot_change_later(examples, flows, tmp_path):
    run = fedids.train(flows, tmp_path / "run", recipe=plain(model="gated", gate_width=12))
    assert run.shared.model.arrays["weights"].size == 2 * 7 * 12 + 13 * 8 + 9 * 3
    with pytest.raises(fedids.InputError, match="differs in gate_width"):
        fedids.train(flows, start_from=tmp_path / "run", settings={"gate_width": 4})


def test_the_settings_command_explains_own_settings():
    text = command("settings", "--recipe", "fedavg", "--set", "loss=contrastive", modules=["losses.py"])
    assert "Lower makes the contrast sharper." in text
    assert "focal" not in text


def test_a_site_declines_an_offer_of_a_part_that_it_lacks():
    with parts_restored():
        load_modules(["combiners.py"], EXAMPLES)
        sent = wire.encode(Describe(recipe=plain(combiner="sign-vote", agreement=0.4)))

    def offer():
        return Offer(run="r", recipe=wire.decode(sent).recipe, quorum=3, sites={})

    with pytest.raises(Declining, match=r"combiner='sign-vote'.*--module"):
        check_terms(offer(), None, Policy(masking=False))
    load_modules(["combiners.py"], EXAMPLES)
    check_terms(offer(), None, Policy(masking=False))
    assert offer().recipe.network.defence.combiner.agreement == 0.4
