"""The built-in data: three sets that scikit-learn ships, and three generated Gaussian classes."""

from typing import TYPE_CHECKING, Any

from bayesnb.core.errors import require_choice

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("iris", "wine", "breast-cancer", "three-classes")

# For each class: rows, the means and standard deviations of z₁ and z₂, and ρ.
THREE_CLASSES = {
    "A": (70, (0.30, 0.475), (0.06, 0.025), 0.25),
    "B": (100, (0.40, 0.35), (0.07, 0.07), 0.10),
    "C": (150, (0.45, 0.90), (0.10, 0.03), -0.50),
}
# The new points for which the demo works through Bayes' rule.
THREE_POINTS = ((0.32, 0.52), (0.325, 0.37), (0.38, 0.52))


def three_classes(random_state: Any = 0, scale: float = 1) -> "pd.DataFrame":
    """Generate the demo's rows: x₁ = z₁ and x₂ = ρ z₁ + √(1 − ρ²) z₂, for independent normal z₁ and z₂.

    ρ is the resulting correlation only where the two standard deviations are equal. ``scale`` multiplies the number
    of rows.
    """
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(random_state)
    parts = []
    for label, (rows, means, deviations, rho) in THREE_CLASSES.items():
        z1, z2 = rng.normal(means, deviations, size=(round(rows * scale), 2)).T
        parts.append(pd.DataFrame({"x1": z1, "x2": rho * z1 + np.sqrt(1 - rho**2) * z2, "class": label}))
    return pd.concat(parts, ignore_index=True)


def load_builtin(name: str) -> tuple["pd.DataFrame", str]:
    """A built-in table, and the name of its class column."""
    require_choice("The built-in data set", name, NAMES)
    if name == "three-classes":
        return three_classes(), "class"
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name.replace('-', '_')}")(as_frame=True)
    table = bunch.data.rename(columns=str).assign(**{"class": bunch.target_names[bunch.target].tolist()})
    return table, "class"
