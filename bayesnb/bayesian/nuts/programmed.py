"""Any prior's NumPyro program as a target for NUTS, in NumPyro's own unconstrained coordinates, and draws from it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_feasible
from numpyro.infer.util import potential_energy

from bayesnb.bayesian.model import block_model
from bayesnb.bayesian.nuts.likelihood import STATIC, Data
from bayesnb.bayesian.nuts.target import MOST_COUPLED, size_of, unravelled
from bayesnb.core.arrays import Floats

_TRACING = threading.Lock()  # NumPyro keeps one stack of handlers for all threads.
_PARTS = ("mean", "scale", "correlation", "covariance")  # Sites with these names are not kept a second time.


def forward_draws(program: Callable[[], Any], draws: int, rng: np.random.Generator) -> Any:
    """What a program returns, drawn from its prior, along a new first axis."""
    with _TRACING, jax.enable_x64(True):
        keys = jax.random.split(jax.random.key(rng.integers(1 << 31)), draws)
        return jax.tree.map(np.array, jax.jit(jax.vmap(lambda key: handlers.seed(program, key)()))(keys))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Programmed:
    """Implements ``segment.Target`` for a prior that has only its program."""

    data: Data
    prior: Any = field(metadata=STATIC)
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata=STATIC)  # The unconstrained shape of each site.
    provisional = False

    @classmethod
    def of(cls, prior: Any, data: Data) -> Self:
        prior = replace(prior, centre=None, spread=None)  # They may be arrays, and the data are in their units already.

        def unconstrained() -> dict[str, Array]:
            feasible = handlers.substitute(handlers.seed(block_model, 0), substitute_fn=init_to_feasible())
            sites = _latent(handlers.trace(feasible).get_trace(prior, data))
            return {name: biject_to(site["fn"].support).inv(site["value"]) for name, site in sites.items()}

        with _TRACING, jax.enable_x64(True):
            shapes = jax.eval_shape(unconstrained)
        return cls(data, prior, tuple((name, value.shape) for name, value in shapes.items()))

    @property
    def size(self) -> int:
        return size_of(dict(self.shapes))

    @property
    def coupled(self) -> int:
        return min(self.size, MOST_COUPLED)

    def evaluate(self, position: Array) -> tuple[Array, dict[str, Array]]:
        """The log density and the variables. Those include the program's own sites, if all their entries are free."""
        u = unravelled(position, dict(self.shapes))

        def constrained(site: dict[str, Any]) -> Array | None:
            return biject_to(site["fn"].support)(u[site["name"]]) if site["name"] in u else None

        with _TRACING:
            log_density = -potential_energy(block_model, (self.prior, self.data), {}, u)
            with handlers.trace() as trace, handlers.substitute(substitute_fn=constrained):
                values = block_model(self.prior, self.data)
        for name, site in _latent(trace).items():
            values[f"log_prior.{name}"] = site["fn"].log_prob(site["value"]).sum()
            if site["value"].size == u[name].size and not name.endswith(_PARTS):
                values[name] = site["value"]
        return log_density, values

    def refined(self, values: dict[str, Floats]) -> Self:
        return self


def _latent(trace: dict[str, Any]) -> dict[str, Any]:
    return {name: site for name, site in trace.items() if site["type"] == "sample" and not site["is_observed"]}
