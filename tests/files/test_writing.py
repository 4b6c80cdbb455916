import io

import numpy as np
import pandas as pd
import pytest

from bayesnb.files.outputs import write_csv


def as_csv(frame):
    stream = io.StringIO()
    write_csv(frame, stream)
    return stream.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-cmd|' /C calc'!A0"])
def test_formulas_stay_text_in_cells_and_headers(text):
    frame = pd.read_csv(io.StringIO(as_csv(pd.DataFrame({text: [text]}))))
    assert [frame.columns[0], frame.iloc[0, 0]] == ["'" + text] * 2


@pytest.mark.parametrize("text", ["-1.5", "+1", "-1e-3", "-", "+", "a=b"])
def test_numbers_and_signs_are_not_taken_for_formulas(text):
    assert as_csv(pd.DataFrame({"label": [text]})) == f"label\n{text}\n"


@pytest.mark.parametrize("rows", [5, 5000])
def test_a_written_table_reads_back_exactly(tmp_path, rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "p": rng.normal(size=rows) * 10.0 ** rng.integers(-300, 300, rows),
            "gaps": np.resize([np.nan, 1.0, np.inf, 0.0, 1e-7], rows),
            "text": np.resize(np.array(['a "b"', "c,d", "e\nf", "中文;", np.nan], dtype=object), rows).tolist(),
            "flag": rng.random(rows) < 0.5,
            "count": rng.integers(-5, 5, rows),
        }
    )
    write_csv(frame, tmp_path / "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", converters={"p": float}), frame, rtol=1e-15, atol=0)
