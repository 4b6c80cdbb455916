"""A fitted model as a small table, for notebooks."""

from html import escape
from typing import Any

import pandas as pd

from bayesnb.core.errors import listed
from bayesnb.model.fitted import FittedModel


def model_html(model: Any, fitted: FittedModel | None) -> str:
    """Showing a model never starts a fit that ``partial_fit`` has put off."""
    classes = pd.DataFrame({"class": model.classes_, "rows": [f"{count:,g}" for count in model.class_counts_]})
    lines = ["Its parameters will be learned when a result is next needed."]
    if fitted is not None:
        classes["weight"] = model.class_weights_.round(3)
        lines = [f"{family}: {listed(columns)}" for family, columns in fitted.fit.families]
        lines += [f"left out: {listed(model.dropped_columns_)}"] if model.dropped_columns_ else []
        lines += [f"recalibrated on {fitted.recalibration.rows:,} rows"] if fitted.recalibration else []
        lines += model.diagnose().advice if hasattr(model, "diagnose") else []
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    table = classes.to_html(index=False, border=0, max_rows=30)
    return f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(repr(model))}</code><ul>{items}</ul>{table}</div>'
