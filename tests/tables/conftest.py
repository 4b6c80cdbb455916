import io
import warnings

import pandas as pd
import pytest
from click.testing import CliRunner

from bayesnb.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder. The result has the class probabilities that it printed, if any."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BAYESNB_CACHE", "off")

    def invoke(line, code=0, input=None):
        result = CliRunner().invoke(main, line, input=input)
        assert result.exit_code == code, result.output
        if line.startswith("predict") and not code:
            result.probabilities = pd.read_csv(io.StringIO(result.stdout)).filter(like="probability_").to_numpy()
        return result

    return invoke


@pytest.fixture
def said():
    """A function that gives the warnings since it was last called, as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")

        def so_far():
            text = "\n".join(str(warning.message) for warning in caught)
            caught.clear()
            return text

        yield so_far
