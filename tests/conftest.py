import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("FEDIDS_DATA"):
        pytest.skip("FEDIDS_DATA is not set")
    return Path(os.environ["FEDIDS_DATA"]).resolve()
