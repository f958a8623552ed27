"""A sensor that is newer than the training logs names services that they never did."""

import numpy as np
import pytest

import fedids
from fedids.fields import Field
from fedids.flows.table import Flows
from fedids.learners.trees.model import TreeModel
from tests.exporting.runtime import assert_same

FIELDS = (Field("service", "table", vocabulary=("dns", "irc", "ntp", "telnet")),)
DNS, IRC, NTP, TELNET, OTHER = range(5)
EVERY = np.array([[DNS], [IRC], [NTP], [TELNET], [OTHER], [np.nan]], np.float32)


def flows(benign, attacks):
    values = np.repeat([*benign, *attacks], 200).astype(np.float32)[:, None]
    labels = np.repeat([0] * len(benign) + [1] * len(attacks), 200).astype(np.int16)
    return Flows("log", "table", FIELDS, values, labels, ("benign", "attack"))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen") / "run"
    fedids.train(flows([DNS, np.nan], [IRC, TELNET]), folder, settings={"rounds": 5})
    return folder


@pytest.mark.parametrize("copies", [1, 5000], ids=["few", "many"])
def test_an_unseen_category_counts_as_missing_and_not_as_its_neighbours(run, copies):
    detector = fedids.load(run).detector
    values = np.tile(EVERY, (copies, 1))
    margins = detector.score(values).margins[-len(EVERY) :]
    assert (margins > 0).tolist() == [False, True, False, True, False, False]
    assert margins[NTP] == margins[OTHER] == margins[-1]
    assert_same(detector, values)


def test_a_later_run_learns_it(run):
    later = fedids.train(flows([DNS, np.nan], [IRC, NTP]), start_from=run, settings={"rounds": 10}).shared
    assert (later.score(EVERY).margins > 0).tolist() == [False, True, True, True, False, False]


def test_a_model_may_lack_the_list_but_not_have_a_wrong_one(run):
    arrays = dict(fedids.load(run).detector.model.arrays)
    del arrays["unseen"]
    TreeModel.of(arrays).check(1, 2)
    with pytest.raises(ValueError, match="unseen categories"):
        TreeModel.of(arrays | {"unseen": np.array([[1, 3]], np.uint16)}).check(1, 2)
