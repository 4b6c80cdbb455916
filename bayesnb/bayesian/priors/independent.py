"""Every class has its own normal means, log-normal scales and LKJ correlations."""

from dataclasses import dataclass
from typing import Any, ClassVar

from bayesnb.bayesian.priors.deferred import dist, sample
from bayesnb.bayesian.priors.interface import Line, Prior
from bayesnb.bayesian.priors.shape import Shape
from bayesnb.core.records import saved


@saved("Independent")
@dataclass(frozen=True, kw_only=True)
class Independent(Prior):
    """Each class on its own: mean ~ Normal(0, mean_sd), scale ~ LogNormal(0, scale_sd), and
    correlation ~ LKJ(concentration)."""

    name: ClassVar[str] = "independent"
    mean_sd: float = 2.5
    scale_sd: float = 1.0
    concentration: float = 2.0

    def program(self, shape: Shape) -> tuple[Any, Any]:
        mean = sample("mean", dist.Normal(0.0, self.mean_sd), shape.means)
        root = sample("scale", dist.LogNormal(0.0, self.scale_sd), (*shape.covariances, shape.size))[..., None]
        if shape.size > 1:
            root = root * sample(
                "correlation_root", dist.LKJCholesky(shape.size, self.concentration), shape.covariances
            )
        return mean, root @ root.mT

    def formulas(self, k: str, correlated: bool, heavy_tails: bool) -> list[Line]:
        lines = [
            (f"μ_kj ~ Normal(0, {self.mean_sd:g})", "class means"),
            (f"Σ{k} = diag(s{k}) R{k} diag(s{k})" if correlated else f"Σ{k} = diag(s{k})²", "covariances"),
            (f"s ~ LogNormal(1, {self.scale_sd:g})", "each scale"),
        ]
        return [*lines, (f"R{k} ~ LKJ({self.concentration:g})", "correlations")] if correlated else lines
