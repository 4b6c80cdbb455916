"""JAX, NumPyro and what rests on them, loaded on first use: making a prior, or a fit in closed form, needs none."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["coordinates", "densities", "dist", "jnp", "numpyro", "programmed", "reference", "whitened"]


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect a module ask its members for such names.
            raise AttributeError(name)
        import_module("bayesnb.bayesian.nuts")
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    from bayesnb.bayesian.nuts import coordinates, densities, programmed, reference, whitened
else:
    jnp, numpyro, dist = map(_Deferred, ("jax.numpy", "numpyro", "numpyro.distributions"))
    coordinates, densities, programmed, reference, whitened = (
        _Deferred(f"bayesnb.bayesian.nuts.{name}")
        for name in ("coordinates", "densities", "programmed", "reference", "whitened")
    )
