"""JAX and NumPyro, loaded on first use: making a prior, or a fit in closed form, needs neither."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["dist", "jnp", "numpyro", "sample"]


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
else:
    jnp, numpyro, dist = map(_Deferred, ("jax.numpy", "numpyro", "numpyro.distributions"))


def sample(name: str, distribution: Any, batch: tuple[int, ...]) -> Any:
    """``numpyro.sample`` of a ``batch`` of independent values."""
    return numpyro.sample(name, distribution.expand(batch).to_event())
