"""Draws of covariance matrices in a sixteenth of the bytes, for model files.

Each draw's Cholesky factor is taken relative to a typical draw's, which leaves entries that are nearly independent
however collinear the columns are. Each is rounded to one of 255 steps across its own range, or of 65,535 if a step
would exceed a sixteenth of its standard deviation. That adds under 0.04% to its posterior variance. A fit predicts
from the rounded draws, as its file then does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnb.core.arrays import Floats, Integers, cholesky, lower_inverse, ratio, spans
from bayesnb.core.records import Stored, saved
from bayesnb.core.threads import in_parallel
from bayesnb.families.continuous.elliptical import Elliptical

_CHUNK = 1 << 17  # Numbers at a time, which fit a core's cache.


@saved("Rounded")
@dataclass(frozen=True)
class Rounded:
    """A draw's factor is ``typical`` (G, d, d) times the lower triangle ``middle + step * codes``, (S, G, entries)."""

    typical: Floats
    middle: Floats
    step: Floats
    codes: Integers

    @classmethod
    def of(cls, scale: Floats, correlation: Floats) -> "Rounded":
        """From (S, G, d) and (S, G, d, d)."""
        i, j = np.tril_indices(scale.shape[-1])
        some = slice(None, None, max(1, len(scale) // 64))
        typical = np.mean(scale[some, ..., None] * cholesky(correlation[some]), axis=0)
        whitener = lower_inverse(typical)

        def relative(draws: slice) -> NDArray[np.float32]:
            root = whitener @ (scale[draws, ..., None] * cholesky(correlation[draws]))
            return (root[..., i, j] - (i == j)).astype(np.float32)

        entries = np.concatenate(in_parallel(relative, spans(len(scale), _CHUNK // typical.size)))
        low, high = entries.min(axis=0), entries.max(axis=0)
        middle = (low + high) / 2
        entries -= middle
        kind = np.int8 if np.all((high - low) / 254 <= entries[:1000].std(axis=0) / 16) else np.int16
        step = (high - low) / (2 * np.iinfo(kind).max)
        entries *= ratio(np.ones_like(low), step)
        return cls(typical, middle.astype(float) + (i == j), step.astype(float), np.rint(entries).astype(kind))

    def parameters(self, memory: Floats | None = None) -> dict[str, Any]:
        """``scale`` and ``correlation``, the second in the given ``memory`` if there is one."""
        correlation = np.empty((len(self.codes), *self.typical.shape)) if memory is None else memory
        scale = np.empty(correlation.shape[:-1])
        i, j = np.tril_indices(self.typical.shape[-1])

        def fill(draws: slice) -> None:
            root = np.zeros(correlation[draws].shape)
            root[..., i, j] = self.middle + self.step * self.codes[draws]
            root = self.typical @ root
            scale[draws] = np.sqrt(np.vecdot(root, root))
            root /= scale[draws, ..., None]
            np.matmul(root, root.mT, out=correlation[draws])

        in_parallel(fill, spans(len(scale), _CHUNK // self.typical.size))
        np.einsum("...ii->...i", correlation)[:] = 1.0
        return {"scale": scale, "correlation": correlation}


def _unpacked(fields: Stored) -> Stored:
    return fields | fields["rounded"].parameters()


@saved("RoundedElliptical", unsaved=("scale", "correlation"), unpack=_unpacked)
@dataclass(frozen=True, kw_only=True)
class RoundedElliptical(Elliptical):
    rounded: Rounded

    @classmethod
    def near(cls, density: Elliptical) -> "RoundedElliptical":
        """The density's own correlations are overwritten."""
        assert density.correlation is not None
        rounded = Rounded.of(density.scale, density.correlation)
        return cls(**density.__getstate__() | rounded.parameters(density.correlation), rounded=rounded)
