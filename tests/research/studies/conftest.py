import pytest

from tests.research.studies.small import write_flows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """South has an attack that north lacks, and all its values are shifted."""
    monkeypatch.delenv("FEDIDS_DATA", raising=False)
    write_flows(tmp_path / "north.csv", (600, 200, 200, 0), 0)
    write_flows(tmp_path / "south.csv", (600, 200, 200, 50), 1, shift=6)
    return tmp_path
