"""Σₖ = W Ψₖ Wᵀ + D: a covariance for each class in a few leading directions, and a diagonal remainder.

The directions are the principal axes of the rows' deviations from their class means, in units of each column's own
noise, so they depend on neither the columns' units nor their order. Time and memory are linear in the columns.
"""

from dataclasses import dataclass

import numpy as np

from bayesnb.core.arrays import Floats, ratio, spans
from bayesnb.core.records import saved
from bayesnb.families.continuous.directions import Directions, completed
from bayesnb.families.continuous.forms.form import Form
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.continuous.rows import Rows

MOST_FACTORS = 256
_SIZES = (1, 2, 4, 8, 12, 16, 24, 32)  # Few, because NUTS is compiled for each.
_ROWS_FOR_A_FACTOR = 4
_ROUNDS = 3
_DOUBT_ROWS = 20  # A column's share of noise is drawn towards the columns' mean share, as if by so many rows.
_LEAST_NOISE = 1e-3  # As a share of a column's variance within classes.


@saved("Factor")
@dataclass(frozen=True)
class Factor(Form):
    @property
    def plug_in(self) -> None:
        return None

    def keeps_scatter(self, columns: int) -> bool:
        """A wider table's statistics are its rows, which are fewer numbers."""
        return columns <= MOST_FACTORS

    @staticmethod
    def find_directions(rows: Rows, marginal: Moments, cases: float, most: int) -> Directions:
        """Each round finds the axes, and from them each column's noise and each gap's conditional mean."""
        (classes, d), gaps = marginal.count.shape, np.isnan(rows.values)
        weight, present = rows.weights.sum(), len(np.unique(rows.codes))
        n = max(min(weight, cases) - present, 1.0)
        weights = rows.weights * ratio(np.array(min(weight, cases) / weight), n)  # Sums of squares become variances.
        # One more row, at the overall variance, keeps a column that is constant within classes from ruling alone.
        within = marginal.scatter.sum(axis=0).ravel()
        variance = (within + 1) / (np.maximum(marginal.count - 1, 0).sum(axis=0) + 1)

        mean, noise = marginal.mean[..., 0], variance
        residual = np.where(gaps, 0.0, rows.values - mean[rows.codes])
        for left in reversed(range(_ROUNDS)):
            # What the rows lack of each column's variance, by gaps or for that one row, is independent noise.
            lacking = np.maximum(variance - np.einsum("i,ij,ij->j", weights, residual, residual), 1e-9 * variance)
            unit = np.sqrt(noise)
            whitened = residual if within.any() else np.nan_to_num(rows.values)  # With one row a class.
            lengths, basis = _principal_axes(whitened * np.sqrt(weights)[:, None] / unit, _factors(n, d, most))
            spread, remainder = _new_variances(lengths * within.any(), basis.shape[1], n, d)
            spread += (lacking / noise) @ basis**2
            outside = np.maximum(1 - np.sum(basis**2, axis=1), 0.0)
            remainder = remainder + (lacking / noise) @ outside / (d - len(spread)) if d > len(spread) else spread.min()
            if not left:
                break
            if gaps.any():
                for span in spans(len(rows), (1 << 20) // d):
                    z = np.where(gaps[span], np.nan, residual[span] / unit)
                    residual[span] = completed(z[None], basis, np.diag(remainder / spread)[None]).values[0] * unit
                shift = Moments.of(residual, rows.codes, rows.weights, classes, joint=False).mean[..., 0]
                mean = mean + shift
                residual -= shift[rows.codes]
            if d > len(spread):
                share = np.clip(1 - basis**2 @ np.maximum(spread - remainder, 0) * noise / variance, _LEAST_NOISE, 1)
                noise = variance * (n * share + _DOUBT_ROWS * share.mean()) / (n + _DOUBT_ROWS)

        unit, spread = unit * np.sqrt(remainder), spread / remainder
        scores, mean = residual @ (basis / unit[:, None]), mean / unit
        scores *= np.sqrt(ratio(spread, weights @ scores**2))
        projected = Rows((mean @ basis)[rows.codes] + scores, rows.codes, rows.weights)
        return Directions(unit, basis, spread, mean, projected, n)


FACTOR = Factor("factor", "each class has its own covariance in a few leading directions, and the rest is diagonal")


def _factors(n: float, columns: int, most: int) -> int:
    wanted = max(min(int(n / _ROWS_FOR_A_FACTOR), MOST_FACTORS, most), 1)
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
    return lengths, basis * np.where(np.sum(basis**3, axis=0) < 0, -1, 1)  # A sign that ignores the columns' order.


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
    # What those axes lose lies elsewhere. So do the errors of regressing each column on the real factors among them.
    freedom = max(n - q, 1.0)
    regressed = lengths[q:].sum() * n / freedom * (1 + np.minimum(ratio(spread, leading), 1).sum() / freedom)
    return spread, max(lengths.sum() - spread.sum(), regressed) / (columns - q)
