import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and baselines, which are not ours to distribute."""
    folder = os.environ.get("BAYESNB_SHARED")
    if not folder:
        pytest.skip("set BAYESNB_SHARED to the folder that holds data/ and baselines/")
    return Path(folder)
