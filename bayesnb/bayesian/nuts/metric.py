"""The linear change of coordinates that warm-up learns, in place of a mass matrix."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bayesnb.core.arrays import Floats


class Metric(NamedTuple):
    """position = (``dense`` @ z[:c], ``scale`` * z[c:]), and NUTS moves z with unit mass."""

    dense: Any
    dense_inverse: Any
    scale: Any

    def apply(self, z: Array) -> Array:
        coupled = len(self.dense)
        if not coupled:
            return self.scale * z
        return jnp.concatenate([self.dense @ z[:coupled], self.scale * z[coupled:]])

    def positions(self, z: Floats) -> Floats:
        """``apply``, in NumPy, along the last axis."""
        return _mapped(z, self.dense, self.scale)

    def gradients(self, along_z: Floats) -> Floats:
        """Gradients along the position, from those along z."""
        return _mapped(along_z, self.dense_inverse.T, 1 / self.scale)

    def coordinates(self, positions: Floats, gradients: Floats) -> tuple[Floats, Floats]:
        """z, and the gradients along it."""
        return _mapped(positions, self.dense_inverse, 1 / self.scale), _mapped(gradients, self.dense.T, self.scale)

    @classmethod
    def fitted(cls, positions: Floats, gradients: Floats, coupled: int) -> "Metric":
        """The geometric mean of Cov(position) and Cov(gradient)⁻¹, which minimises the Fisher divergence from a
        standard normal. For a normal posterior it is exact from very few draws, where Cov(position) is not."""
        scale = ((positions.var(axis=0) + 1e-12) / (gradients.var(axis=0) + 1e-12)) ** 0.25
        head = scale[:coupled]
        x, g = positions[:, :coupled] / head, gradients[:, :coupled] * head
        x, g = x - x.mean(axis=0), g - g.mean(axis=0)
        ridge = np.eye(coupled) * 0.1 * coupled  # Draws towards the diagonal metric where draws are few.
        root, inverse_root = _matrix_powers(g.T @ g + ridge, 0.5, -0.5)
        (middle,) = _matrix_powers(root @ (x.T @ x + ridge) @ root, 0.5)
        dense, dense_inverse = _matrix_powers(inverse_root @ middle @ inverse_root, 0.5, -0.5)
        return cls(head[:, None] * dense, dense_inverse / head, scale[coupled:])


def _mapped(vectors: Floats, dense: Floats, scale: Floats) -> Floats:
    return np.concatenate([vectors[..., : len(dense)] @ dense.T, vectors[..., len(dense) :] * scale], axis=-1)


def _matrix_powers(matrix: Floats, *powers: float) -> list[Floats]:
    lengths, axes = np.linalg.eigh(matrix)
    return [(axes * np.maximum(lengths, 1e-12) ** power) @ axes.T for power in powers]
