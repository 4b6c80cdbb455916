"""The forms that a block's covariances can take: full, diagonal, tied, factor, or a choice by the table's size.

The factor form is Σₖ = W Ψₖ Wᵀ + D: a covariance for each class in a few leading directions, and a diagonal remainder.

The directions are the principal axes of the rows' deviations from their class means, and then any further directions
in which those means differ. Both are found in units of each column's own noise, so they depend on neither the
columns' units nor their order. Time and memory are linear in the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesnb.core.arrays import Floats, ratio, spans
from bayesnb.core.records import saved
from bayesnb.families.continuous.gaps import conditioned_on_factors
from bayesnb.families.continuous.moments import Moments, Rows


@dataclass(frozen=True)
class Directions:
    """A few orthonormal directions U among many columns, for a covariance U Ψ Uᵀ + (I − U Uᵀ).

    Standardised rows, divided by ``unit``, vary within their classes by ``variance`` along the ``basis``, and by 1 in
    every other direction. Those are the variances of new rows, which differ from the training rows' own.
    """

    unit: Floats  # (d,)
    basis: Floats  # (d, q)
    variance: Floats  # (q,)
    rest: Floats  # (d,): the mean outside the basis, which all classes share.
    rows: Rows  # The rows' coordinates along the basis, stretched around their class means to have that variance.
    doubt: Floats  # (K,): the posterior variance of a class's true mean in each direction outside the basis.
    slope: float  # The precision along the directions that separate the means. It multiplies an error in a mean.
    freedom: float  # The degrees of freedom of these estimates.


def mean_rows(mean: Floats, count: Floats, size: int) -> float:
    """The prior precision of a class mean, in rows: 1 / the method-of-moments estimate of the variance among classes.

    ``mean`` (K, …) holds the class means of rows that have unit variance in ``size`` dimensions. The estimated variance
    is never less than its own standard error.
    """
    freedom = np.sum(count > 0) - 1
    total = count.sum()
    if not freedom:  # A fold of very few rows can hold one class.
        return 1.0
    excess = count @ np.sum((mean - count @ mean / total) ** 2, axis=1) / size - freedom
    return float((total - count @ count / total) / max(excess, np.sqrt(2 * freedom / size)))


@saved("Form")
@dataclass(frozen=True)
class Form:
    """A covariance is ``tied`` if all classes share it, and ``correlated`` if it has entries off its diagonal."""

    name: str
    description: str
    tied: bool = False
    correlated: bool = True

    @property
    def find_directions(self) -> Callable[[Rows, Moments, float, int], Directions] | None:
        """For a form with factors, the function that finds them; otherwise ``None``.

        It takes standardised rows, their moments, the number of distinct rows, and the most directions wanted.
        """
        return None

    @property
    def plug_in(self) -> "Form | None":
        """The form that a maximum-likelihood estimate takes for this one; ``None`` if there is none."""
        return self

    def keeps_scatter(self, columns: int) -> bool:
        """Whether the statistics hold each class's columns × columns scatter."""
        return self.correlated

    def resolved(self, classes: int, rows: float, columns: int) -> "Form":
        """The form that is fitted, once the whole table has been seen."""
        return self


FULL = Form("full", "each class has its own covariance")
DIAGONAL = Form("diagonal", "the covariance is diagonal: naive Bayes", correlated=False)
TIED = Form("tied", "all classes share one covariance", tied=True)


MOST_FACTORS = 256
_SIZES = (1, 2, 4, 8, 12, 16, 24, 32)  # The numbers of factors to choose from. NUTS is compiled anew for each.
_ROUNDS = 3  # How often the axes and the noise are estimated in turn. Each round costs an eigendecomposition.
_PRIOR_ROWS = (
    20  # A column's share of noise is shrunk towards the columns' mean share, with the weight of so many rows.
)
_LEAST_NOISE = 1e-3  # The least share of a column's variance within classes that is noise. It keeps the units finite.


@saved("Factor")
@dataclass(frozen=True)
class Factor(Form):
    @property
    def plug_in(self) -> None:
        return None

    def keeps_scatter(self, columns: int) -> bool:
        """A wider table keeps its rows instead, which usually take less memory than a scatter matrix."""
        return columns <= MOST_FACTORS

    @property
    def find_directions(self) -> Callable[[Rows, Moments, float, int], Directions]:
        return _directions


FACTOR = Factor("factor", "each class has its own covariance in a few leading directions, and the rest is diagonal")


def _directions(rows: Rows, marginal: Moments, cases: float, most: int) -> Directions:
    classes, d = marginal.count.shape
    count = marginal.count.mean(axis=1)
    cases = min(rows.weights.sum(), cases)
    n = max(cases - np.sum(count > 0), 1.0)
    weights = rows.weights * cases / rows.weights.sum() / n  # With these, sums of squares are variances.
    parting = min(classes - 1, most // 2, MOST_FACTORS)
    axes = _Axes.of(rows, weights, marginal, n, _factors(n, d, most - parting))

    # Outside the axes, the class means are shrunk towards their centre, by as much as noise explains.
    basis = axes.basis
    variance = axes.variance
    mean = axes.mean
    doubt = np.zeros(classes)
    slope = 1.0
    if outside := d - len(variance):
        inside = mean @ basis @ basis.T
        worth = count + mean_rows(mean - inside, count, outside)
        centre = (count / worth) @ (mean - inside) / np.sum(count / worth)
        offset = (count / worth)[:, None] * (mean - inside - centre)
        doubt = 1 / worth
        _, more = _principal_axes(offset * np.sqrt(count)[:, None], min(parting, outside) * offset.any())
        # In real tables the remainder is not spherical, so the variance along these directions is measured. Fitting the
        # axes took about 2q degrees of freedom from these rows, and the excess is inflated to allow for that.
        excess = weights @ (axes.residual @ more) ** 2 + axes.lacking @ more**2 - 1
        stretched = 1 + np.maximum(excess, 0) / max(1 - 2 * len(variance) / n, 0.5) ** 2
        basis = np.hstack([basis, more])
        variance = np.r_[variance, stretched]
        mean = inside + centre + offset
        slope = len(stretched) / stretched.sum() if len(stretched) else 1.0

    scores = axes.residual @ basis
    scores *= np.sqrt(ratio(variance, weights @ scores**2))
    projected = Rows((mean @ basis)[rows.codes] + scores, rows.codes, rows.weights)
    rest = count @ (mean - mean @ basis @ basis.T) / count.sum()
    return Directions(axes.unit, basis, variance, rest, projected, doubt, slope, n)


class _Axes(NamedTuple):
    """The leading axes of variation within classes. Divided by ``unit``, new rows vary by 1 in other directions."""

    unit: Floats  # (d,)
    basis: Floats  # (d, q)
    variance: Floats  # (q,)
    mean: Floats  # (K, d)
    residual: Floats  # (rows, d), with gaps filled
    lacking: Floats  # (d,): the variance of each column that its residuals do not show.

    @classmethod
    def of(cls, rows: Rows, weights: Floats, marginal: Moments, n: float, q: int) -> "_Axes":
        """Each round finds the axes, and from them each column's noise and each gap's conditional mean."""
        classes, d = marginal.count.shape
        gaps = np.isnan(rows.values)
        within = marginal.scatter.sum(axis=0).ravel()
        # One more row, at the overall variance, keeps a column that is constant within classes from dominating.
        noise = total = (within + 1) / (np.maximum(marginal.count - 1, 0).sum(axis=0) + 1)
        mean = marginal.mean[..., 0]
        residual = np.where(gaps, 0.0, rows.values - mean[rows.codes])
        for rounds_left in reversed(range(_ROUNDS)):
            unit = np.sqrt(noise)
            lacking = np.maximum(total - np.einsum("i,ij,ij->j", weights, residual, residual), 1e-9 * total) / noise
            varying = residual if within.any() else np.nan_to_num(rows.values)  # Each class may have only one row.
            lengths, basis = _principal_axes(varying * np.sqrt(weights)[:, None] / unit, q)
            variance, rest = _new_variances(lengths * within.any(), basis.shape[1], n, d)
            variance = variance + lacking @ basis**2
            outside = d - len(variance)
            rest = rest + lacking @ (1 - np.sum(basis**2, axis=1)) / outside if outside else variance.min()
            if not rounds_left:
                break
            if gaps.any():
                for span in spans(len(rows), (1 << 20) // d):
                    z = np.where(gaps[span], np.nan, residual[span] / unit)
                    filled = conditioned_on_factors(z[None], basis, np.diag(rest / variance)[None])
                    residual[span] = filled.residual[0] * unit
                shift = Moments.of(residual, rows.codes, rows.weights, classes, joint=False).mean[..., 0]
                mean = mean + shift
                residual -= shift[rows.codes]
            if outside:
                share = np.clip(1 - basis**2 @ np.maximum(variance - rest, 0) * noise / total, _LEAST_NOISE, 1)
                noise = total * (n * share + _PRIOR_ROWS * share.mean()) / (n + _PRIOR_ROWS)
        unit = unit * np.sqrt(rest)
        residual /= unit
        return cls(unit, basis, variance / rest, mean / unit, residual, lacking / rest)


def _factors(n: float, columns: int, most: int) -> int:
    """The number of axes. The first few are strong and need few rows each, while later ones need many rows."""
    wanted = max(min(int(n / 4), int(6 + n / 12), MOST_FACTORS, most), 1)
    if wanted >= columns or wanted > _SIZES[-1]:
        return min(wanted, columns)
    return max(size for size in _SIZES if size <= wanted)


def _principal_axes(z: Floats, most: int) -> tuple[Floats, Floats]:
    """The eigenvalues of zᵀ z that are not zero, largest first, and the first eigenvectors, (d, at most ``most``)."""
    wide = len(z) < z.shape[1]
    lengths, axes = np.linalg.eigh(z @ z.T if wide else z.T @ z)
    lengths = lengths[lengths > 1e-12 * lengths[-1]][::-1]
    axes = axes[:, ::-1][:, : min(most, len(lengths))]
    basis = np.linalg.qr(z.T @ axes).Q if wide else axes
    skew = np.sum(basis * np.abs(basis), axis=0)  # Gives each axis a sign, whatever the columns' order.
    return lengths, basis * np.where(skew < 0, -1, 1)


def _new_variances(lengths: Floats, q: int, n: float, columns: int) -> tuple[Floats, float]:
    """The variance of new rows along each of the first q axes, and its mean over all other directions.

    The axes were chosen to make the training rows' variance λ large. Ledoit and Péché (2011) give a new row's as
    λ / |1 − Σⱼ λⱼ / (λⱼ − λ) / n|², here smoothed over the other eigenvalues within a share 1 / √n of λ.
    """
    leading = lengths[:q]
    pulls = ratio(lengths, lengths - leading[:, None] * (1 + 1j / np.sqrt(n)))
    np.fill_diagonal(pulls, 0.0)
    spread = leading / np.abs(1 - pulls.sum(axis=1) / n) ** 2
    if q == columns:
        return spread, 0.0
    # The variance that those axes lose in new rows appears in the other directions. So does the error of regressing
    # each column on the axes that are real factors.
    freedom = max(n - q, 1.0)
    regressed = lengths[q:].sum() * n / freedom * (1 + np.minimum(ratio(spread, leading), 1).sum() / freedom)
    return spread, max(lengths.sum() - spread.sum(), regressed) / (columns - q)


MOST_ENTRIES = 15_000  # Classes × columns². The default number of draws then fills about 1 GB.
MOST_COLUMNS_FOR_FEW_ROWS = 64  # In a table with no more rows than columns.


@saved("Automatic")
@dataclass(frozen=True)
class Automatic(Form):
    """A full covariance while its posterior is quick and has rows to learn from, and otherwise a factor one.

    Its statistics serve either form, so a stream need not know how many rows and classes are to come.
    """

    @property
    def plug_in(self) -> Form:
        return FULL

    def keeps_scatter(self, columns: int) -> bool:
        return FACTOR.keeps_scatter(columns)

    def resolved(self, classes: int, rows: float, columns: int) -> Form:
        few_rows = columns > MOST_COLUMNS_FOR_FEW_ROWS and rows <= columns
        return FACTOR if few_rows or classes * columns**2 > MOST_ENTRIES else FULL


AUTOMATIC = Automatic("auto", "the covariance is full, or has factors if the table is wide")


FORMS = {form.name: form for form in (AUTOMATIC, FULL, DIAGONAL, TIED, FACTOR)}
