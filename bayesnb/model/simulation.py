"""Rows drawn from a fitted model, in the container that it was trained on."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnb.core.arrays import Integers
from bayesnb.model.layout import Layout
from bayesnb.model.predictor import Predictor


def simulate(predictor: Predictor, layout: Layout, rows: int, rng: np.random.Generator) -> tuple[Any, Integers]:
    """Features and class codes. Each row has its own draw of the parameters; columns left out are gaps."""
    cumulative = np.cumsum(predictor.class_weight.mean(axis=1))
    codes = np.searchsorted(cumulative, rng.random(rows) * cumulative[-1], side="right")
    draw = rng.integers(predictor.draws, size=rows)
    blocks = [(density.columns, density.simulate(codes, draw, rng)) for density in predictor.densities]
    if layout.container == "sparse":
        joined = sparse.hstack([sparse.coo_array(values, dtype=np.float64) for _, values in blocks], format="coo")
        column = np.concatenate([columns for columns, _ in blocks])[joined.col]
        return sparse.csr_array((joined.data, (joined.row, column)), shape=(rows, len(layout.names))), codes
    frames = [pd.DataFrame(v.toarray() if sparse.issparse(v) else v, columns=list(names)) for names, v in blocks]
    frame = pd.concat([pd.DataFrame(index=range(rows)), *frames], axis=1)
    frame = frame.reindex(columns=list(layout.names)).infer_objects()
    if layout.container == "frame":
        return frame, codes
    numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
    return frame.to_numpy(dtype=np.float64 if numeric else object), codes
