from pathlib import Path

import pytest

from fedids.parts.modules import load_modules
from tests.learners.networks.toys import frame, rows
from tests.registering import parts_restored

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def forgotten(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    with parts_restored():
        yield


@pytest.fixture
def examples(forgotten):
    load_modules(["combiners.py", "losses.py", "model.py", "learner.py"], EXAMPLES)


@pytest.fixture
def flows(tmp_path):
    frame(*rows(1500)).write_csv(tmp_path / "flows.csv")
    return tmp_path / "flows.csv"
