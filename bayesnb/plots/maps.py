"""Maps of a model of two numeric features. ``X`` sets the window and names the axes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from scipy.ndimage import zoom
from scipy.special import softmax

from bayesnb.bayesian import BayesianClassifier
from bayesnb.core.arrays import Floats, positions
from bayesnb.core.errors import InputError, listed
from bayesnb.core.labels import Labels, as_labels
from bayesnb.core.table import Table
from bayesnb.estimator.classifier import GenerativeClassifier, fitted
from bayesnb.families.continuous.elliptical import Elliptical
from bayesnb.plots import style

_REFINEMENT = 4  # Log probabilities are smooth, so a coarse grid of them interpolates to sharp boundaries.
_ELLIPSES = 30  # Draws whose ellipses are shown. More would blur into a band.


@dataclass(frozen=True)
class _Plane:
    """The names and values of the two features, and the window that is drawn."""

    names: tuple[Any, ...]
    values: Floats  # (rows, 2)
    extent: tuple[float, float, float, float]

    @classmethod
    def of(cls, X: Any, model: GenerativeClassifier | None) -> "_Plane":
        table = Table.of(X) if model is None else fitted(model).table(X)
        names = table.names if model is None else fitted(model).layout.names
        if len(names) != 2 or (model is not None and len(model.continuous_columns_) != 2):
            raise InputError(f"A map needs just two numeric features, not {listed(names)}. Fit the model to two.")
        values = table.numbers(names).astype(np.float64)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        margin = np.where(high > low, 0.12 * (high - low), 1.0)
        low, high = low - margin, high + margin
        return cls(names, values, (low[0], high[0], low[1], high[1]))

    def scan(self, quantity: Callable[[pd.DataFrame], Any], resolution: int) -> Floats:
        """(y, x, K): a quantity of each class, over a grid."""
        x, y = np.meshgrid(np.linspace(*self.extent[:2], resolution), np.linspace(*self.extent[2:], resolution))
        grid = pd.DataFrame(np.column_stack([x.ravel(), y.ravel()]), columns=list(self.names))
        return np.reshape(quantity(grid), (resolution, resolution, -1))

    def probabilities(self, model: GenerativeClassifier, resolution: int) -> Floats:
        logs = np.maximum(self.scan(model.predict_log_proba, resolution), -1e6)
        return softmax(zoom(logs, (_REFINEMENT, _REFINEMENT, 1), order=1), axis=-1)

    def show(self, ax: Axes, image: Floats, words: str = "", **look: Any) -> None:
        """Draw an image over the plane. With ``words``, it is of values from 0 to 1, and gets a colour bar."""
        shown = ax.imshow(
            image, origin="lower", extent=self.extent, aspect="auto", interpolation="bilinear", vmin=0, vmax=1, **look
        )
        if words:
            bar = ax.figure.colorbar(shown, ax=ax, aspect=30, pad=0.02)
            bar.ax.spines[:].set_visible(False)
            style.label(bar.ax, y=words)

    def dots(self, ax: Axes, colour: str) -> None:
        ax.plot(*self.values.T, ".", markersize=2.8, color=colour, alpha=0.6, mew=0)

    def frame(self, ax: Axes, classes: Any = ()) -> Axes:
        """Set the window, name the axes, and add a key to any ``classes``."""
        style.class_key(ax, classes)
        ax.set(xlim=self.extent[:2], ylim=self.extent[2:])
        x, y = map(style.short, self.names)
        return style.label(ax, x=x, y=y)


def plot_classes(X: Any, y: Any, *, model: GenerativeClassifier | None = None, ax: Axes | None = None) -> Axes:
    """The rows by class. A ``model`` adds each class's ellipse at two standard deviations, for each of some draws."""
    plane = _Plane.of(X, model)
    labels = Labels.of(as_labels(y, len(plane.values)))
    ax = style.axes(ax)
    classes = labels.classes if model is None else model.classes_
    codes = positions(labels.classes, classes)[labels.codes]
    for k in range(len(classes)):
        across, up = plane.values[codes == k].T
        ax.scatter(across, up, s=9, alpha=0.7, linewidths=0, **style.class_style(k))
    for density in fitted(model).stated().densities if model is not None else ():
        if isinstance(density, Elliptical) and len(density.columns) == 2:
            _ellipses(ax, density.thinned(_ELLIPSES))
    return plane.frame(ax, classes)


def _ellipses(ax: Axes, density: Elliptical) -> None:
    angle = np.linspace(0, 2 * np.pi, 40)[:, None, None]
    rho = 0.0 if density.correlation is None else density.correlation[..., 0, 1]
    x = density.mean[..., 0] + 2 * density.scale[..., 0] * np.cos(angle)
    y = density.mean[..., 1] + 2 * density.scale[..., 1] * np.cos(angle - np.arccos(rho))
    alpha, width = (1.0, 1.3) if density.draws == 1 else (0.25, 0.6)
    for k in range(x.shape[-1]):
        ax.plot(x[..., k], y[..., k], color=style.class_colour(k), alpha=alpha, linewidth=width)


def plot_densities(
    model: GenerativeClassifier, X: Any, *, points: Any = None, resolution: int = 100, ax: Axes | None = None
) -> Axes:
    """Contours of each class's density, and ``points`` (n, 2) numbered from 1.

    The contours lie where a Gaussian's would at 1, 2 and 3 standard deviations. A Bayesian model's density is its
    posterior predictive one.
    """
    plane = _Plane.of(X, model)
    ax = style.axes(ax)
    logs = plane.scan(lambda grid: model.bayes_table(grid)["log_likelihood"], resolution)
    for k in range(logs.shape[-1]):
        density = logs[..., k]
        colour = style.class_colour(k)
        levels = density.max() - np.array([3, 2, 1, 0]) ** 2 / 2
        shades = [(*to_rgb(colour), alpha) for alpha in (0.12, 0.3, 0.55)]
        ax.contourf(density, levels, extent=plane.extent, colors=shades)
        ax.contour(density, levels[:-1], extent=plane.extent, colors=colour, linewidths=0.7, linestyles="-")
    for number, (x, y) in enumerate(np.reshape([] if points is None else points, (-1, 2)), start=1):
        circle = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": style.INK, "linewidth": 0.8}
        ax.text(x, y, str(number), ha="center", va="center", fontsize=7, color=style.INK, bbox=circle)
    return plane.frame(ax, model.classes_)


def plot_decision_map(model: GenerativeClassifier, X: Any, *, resolution: int = 80, ax: Axes | None = None) -> Axes:
    """The most probable class's colour, which fades to white as its probability falls to that of a guess."""
    plane = _Plane.of(X, model)
    ax = style.axes(ax)
    probability = plane.probabilities(model, resolution)
    classes = probability.shape[-1]
    colours = np.array([to_rgb(style.class_colour(k)) for k in range(classes)])[probability.argmax(axis=-1)]
    strength = 0.7 * (probability.max(axis=-1, keepdims=True) - 1 / classes) / (1 - 1 / classes)
    plane.show(ax, np.clip(1 - strength * (1 - colours), 0, 1))
    plane.dots(ax, style.INK)
    return plane.frame(ax, model.classes_)


def plot_probability_map(
    model: GenerativeClassifier, X: Any, label: Any, *, resolution: int = 80, ax: Axes | None = None
) -> Axes:
    """The posterior probability of the class ``label``."""
    plane = _Plane.of(X, model)
    (code,) = positions([label], model.classes_)
    if code < 0:
        raise InputError(f"label must be one of the model's classes, {listed(model.classes_)}, not {label!r}.")
    ax = style.axes(ax)
    shades = LinearSegmentedColormap.from_list("class", ["white", style.class_colour(code)])
    plane.show(
        ax, plane.probabilities(model, resolution)[..., code], f"probability of {style.short(label)}", cmap=shades
    )
    return plane.frame(ax)


def plot_interval_width(
    model: BayesianClassifier, X: Any, *, prob: float = 0.9, resolution: int = 110, ax: Axes | None = None
) -> Axes:
    """The width of the widest credible interval among the classes: how unsure the probabilities themselves are."""
    if not isinstance(model, BayesianClassifier):
        raise InputError("Only a BayesianClassifier has credible intervals. Pass one.")
    plane = _Plane.of(X, model)
    ax = style.axes(ax)
    width = plane.scan(lambda grid: np.diff(model.predict_interval(grid, prob)), resolution).max(axis=-1)
    plane.show(ax, width, f"width of the {prob:.0%} interval", cmap="Purples")
    plane.dots(ax, style.GREY)
    return plane.frame(ax)
