"""A part's settings are a recipe's like any other, and a slip in a part is refused when it is registered."""

import pickle

import cloudpickle
import pytest

import fedids
from fedids.learners.catalogue import learner_named
from fedids.parts import Combiner, Loss, Need, setting
from fedids.parts.fingerprint import fingerprints
from fedids.parts.registry import own_parts
from fedids.recipes.combiners import COMBINERS
from fedids.recipes.load import as_toml, load_recipe, parse_settings, unused
from fedids.recipes.losses import LOSSES
from tests.registering import parts_restored


def combiner_with(**fields):
    annotations = {key: kind for key, (kind, _) in fields.items()}
    defaults = {key: default for key, (_, default) in fields.items() if default is not ...}
    return type("Own", (Combiner,), {"__annotations__": annotations, "combine": lambda self, updates: 0, **defaults})


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("combiner=trust trust_memory=1", "trust_memory=1: Input should be less than 1"),
        ("combiner=trust trust_memroy=0.5", "nearest is 'trust_memory'"),
        ("trust_memory=0.5", "does nothing.*`combiner=trust`"),
        ("buckets=2", "`combiner=median` or `combiner=trimmed`"),
        ("loss=proximal focal=2", "does nothing.*`loss=standard`"),
        ("gate_width=8", "does nothing.*`model=gated`"),
        ("smoothing=1", "a setting of bayes"),
        ("model=bayes", "The recipe is for the model mlp, and sets .* which bayes does not have"),
        ("combiner=turst", "no combiner 'turst'.*trust.*--module"),
        ("loss=none pull=1", "no loss 'none'"),
    ],
)
def test_a_bad_setting_is_refused(examples, typed, message):
    with pytest.raises(fedids.InputError, match=message):
        load_recipe("fedavg", parse_settings(typed.split()))


def test_settings_go_through_a_file_and_leave_with_their_part(examples, tmp_path):
    recipe = load_recipe(
        "fedavg", parse_settings(["combiner=trust", "trust-memory=0.5", "model=gated", "gate_width=4"])
    )
    (file := tmp_path / "recipe.toml").write_text(as_toml(recipe))
    assert load_recipe(file) == recipe
    assert (recipe.network.defence.combiner.trust_memory, recipe.network.layers.gate_width) == (0.5, 4)
    assert load_recipe(file, {"combiner": "mean", "model": "mlp"}) == load_recipe("fedavg")
    assert unused("fedavg", {"combiner": "trust", "trust_memory": 0.5, "agreement": 1, "smoothing": 1}) == {
        "agreement",
        "smoothing",
    }


def test_a_part_may_have_lists_and_rules_of_its_own():
    own = combiner_with(shares=(tuple[float, ...], setting((), "Any.")), power=(float, 1))
    own.needs = (Need(("power",), "`shares`", lambda r: r.shares),)
    fedids.register_combiner("own", own)
    assert load_recipe("fedavg", parse_settings(["combiner=own", "shares=0.5,1"])).flat()["shares"] == (0.5, 1)
    with pytest.raises(fedids.InputError, match=r"power does nothing.*`shares`"):
        load_recipe("fedavg", {"combiner": "own", "power": 2})


def test_two_chosen_parts_cannot_share_a_key(examples):
    fedids.register_combiner("own", combiner_with(pull=(float, 5)))
    assert load_recipe("fedavg", {"combiner": "own"}).flat()["pull"] == 5
    with pytest.raises(fedids.InputError, match="Proximal and Own both have a setting pull"):
        load_recipe("fedavg", {"combiner": "own", "loss": "proximal"})


@pytest.mark.parametrize(
    ("name", "part", "message"),
    [
        ("median", combiner_with(), "built-in"),
        (combiner_with(), "own", "order"),
        ("own", lambda updates: 0, "subclass of fedids.parts.Combiner"),
        ("own", Loss, "subclass of fedids.parts.Combiner"),
        ("own", Combiner, "does not define `combine`"),
        ("own", combiner_with(rate=(float, 1)), "'rate', and recipes have one"),
        ("own", combiner_with(beta=(float, ...)), "needs a default"),
        ("own", combiner_with(beta=(list[int], [1])), "needs a default"),
        ("own", combiner_with(_history=(list, [])), r"Own._history could change.*updates.memory"),
        ("own", combiner_with(beta=(float, setting(2, "Any.", le=1))), "default of Own is not valid: beta"),
    ],
)
def test_a_slip_in_a_part_is_refused(name, part, message):
    with pytest.raises(fedids.InputError, match=message):
        fedids.register_combiner(name, part)


@pytest.mark.parametrize("name", ["last", "_last", "_count"])
def test_state_on_a_part_is_refused_since_seeds_would_share_it(name):
    with pytest.raises(fedids.InputError, match=rf"cannot set self\.{name}.*updates.memory"):
        setattr(combiner_with(_count=(int, 0))(), name, 1)


def test_the_built_in_parts_pass_the_same_door():
    for slot, register in (COMBINERS, fedids.register_combiner), (LOSSES, fedids.register_loss):
        for name, part in list(slot.parts.items()):
            register(f"{name} again", part)
            assert load_recipe("fedavg", {slot.key: f"{name} again"}).flat().keys() >= part.settings().keys()
    fedids.register_learner("forest", learner_named("trees"))
    assert load_recipe(settings={"model": "forest", "tree_depth": 2}).learner.tree_depth == 2


def test_only_own_parts_that_a_recipe_uses_have_a_fingerprint(examples):
    assert fingerprints(load_recipe("robust")) == {}
    recipe = load_recipe("fedavg", {"combiner": "trust", "loss": "proximal", "model": "gated"})
    assert list(fingerprints(recipe)) == ["combiner=trust", "loss=proximal", "model=gated"]
    assert list(fingerprints(load_recipe(settings={"model": "bayes"}))) == ["model=bayes"]


def test_a_part_can_be_carried_to_another_process():
    with parts_restored():
        fedids.register_combiner("own", combiner_with(beta=(float, 2)))
        packed = cloudpickle.dumps(own_parts(load_recipe("fedavg", {"combiner": "own"})))
    for part in pickle.loads(packed):
        part.register()
    assert load_recipe("fedavg", {"combiner": "own"}).flat()["beta"] == 2
