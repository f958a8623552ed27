import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedids
from fedids.detection.detector import Calibration, Detector
from fedids.detection.reasons import Reason, contributions, reasons
from fedids.fields import Field
from fedids.learners.networks.encoding.encoder import Encoder
from fedids.learners.networks.stored import Trained
from tests.federations import LEARNERS
from tests.learnt import learnt


def linear():
    """The margin is 2 x bytes - packets + 3 x proto + port - 5, and a missing value counts as 0."""
    fields = (
        Field("bytes", "t", "B"),
        Field("packets", "t"),
        Field("proto", "t", "", ("tcp", "udp")),
        Field("port", "t"),
    )
    profile = {"usual": np.array([1, 2, 0, np.nan], np.float32), "edges": np.zeros(0), "shares": np.zeros(0)}
    network = Trained(
        architecture="mlp",
        hidden=(1,),
        batch_norm=False,
        dropout=0,
        outputs=2,
        encoder=Encoder.identity(4).arrays(),
        # The one hidden unit is lifted clear of its kink.
        weights=np.array([2, -1, 3, 1, 50, 0, 1, 0, -55], np.float32),
    )
    return Detector(
        fields=fields,
        classes=("benign", "attack"),
        families={},
        model=network.model,
        calibration=Calibration(profile=profile),
    )


@given(st.lists(st.floats(-3, 3, width=32), min_size=4, max_size=4))
def test_a_linear_model_gets_its_own_terms(flow):
    found = contributions(linear(), np.array([flow], np.float32))[0]
    np.testing.assert_allclose(found, (np.array(flow) - [1, 2, 0, 0]) * [2, -1, 3, 1], atol=1e-3)


def test_reasons_read_in_the_sensors_words():
    flows = np.array([[5.1, np.nan, 1, 0.5], [1, 9, 2, np.nan], [1, 2, 0, np.nan]], np.float32)
    first, second, usual = reasons(linear(), flows, top=4)
    assert list(map(str, first)) == [
        "bytes = 5.1 B (usual: 1)",
        "proto = udp (usual: tcp)",
        "packets = missing (usual: 2)",
        "port = 0.5 (usual: missing)",
    ]
    assert json.loads(json.dumps(first[0]._asdict()))["value"] == 5.1
    assert [reason.value for reason in second] == ["other"]
    assert usual == []
    assert reasons(linear(), flows[:0]) == []


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_add_up_and_the_top_ones_matter_most(learner):
    run, _, today = learnt(learner)
    detector = fedids.load(run, "office").detector
    values, usual = fedids.read_flows(today).matrix(detector.fields), detector.profile.usual
    values = values[detector.score(values).margins > 3][::5]
    weights, margins = contributions(detector, values), detector.score(values).margins
    np.testing.assert_allclose(weights.sum(axis=1), margins - detector.score(usual[None]).margins, atol=1e-3)
    assert reasons(detector, values)[-1] == reasons(detector, values[-1:])[0]
    rank = np.argsort(np.argsort(-weights))
    top, rest = (margins - detector.score(np.where(m, usual, values)).margins for m in (rank < 3, rank // 3 == 1))
    assert top.mean() > 2 * rest.mean() > 0


def test_a_share_reads_as_a_percentage():
    assert str(Reason("host_failed", "of ports", 1.0, 0.125, 1)) == "host_failed = 100% of ports (usual: 12.5%)"
