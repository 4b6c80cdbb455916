"""Why a row got its prediction: the table of ``explain``, as bars."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnb.core.errors import InputError, listed, require_count
from bayesnb.core.labels import positions
from bayesnb.plots import style


def plot_explanation(
    explanation: pd.DataFrame, row: Any = None, *, most: int = 10, classes: Any = None, ax: Axes | None = None
) -> Axes:
    """The ``most`` weighty terms of one ``row`` (by default the first), and the rest as one bar.

    Bars to the right favour the prediction, and together they make its log odds against the runner-up. Pass the
    model's ``classes_`` to give each class its usual colour.
    """
    require_count("most", most, 1)
    rows = explanation["row"].tolist()
    if not rows or (row is not None and row not in rows):
        raise InputError(f"The explanation has no row {row!r}. Its rows are {listed(dict.fromkeys(rows))}.")
    terms = explanation[[each == (rows[0] if row is None else row) for each in rows]]
    terms = (
        terms[terms["evidence"] != 0].sort_values("evidence", key=np.abs, ascending=False)
        if terms["evidence"].any()
        else terms
    )
    names = terms["feature"].tolist()
    values = terms["evidence"].to_numpy()
    if len(names) > most + 1:
        names = [*names[:most], f"({len(names) - most:,} others)"]
        values = np.append(values[:most], values[most:].sum())

    pair = terms[["prediction", "runner_up"]].iloc[0].tolist()
    favouring, opposing = map(style.class_colour, [0, 1] if classes is None else positions(pair, classes))
    reach = 1.2 * np.max(np.abs(values), where=np.isfinite(values), initial=1.0)  # An infinite bar ends here.
    ax = style.axes(ax)
    bars = ax.barh(
        range(len(values)), np.clip(values, -reach, reach), 0.65, color=np.where(values > 0, favouring, opposing)
    )
    ax.bar_label(
        bars, [f"{value:+z.2f}".replace("inf", "∞").replace("-", "−") for value in values], padding=2, fontsize="small"
    )
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.3)
    style.few_ticks(ax, 3, 0)
    style.name_rows(ax, names, 24)
    first, second = (style.short(name, 12) for name in pair)
    return style.label(ax, x=f"log odds, {first} : {second}")
