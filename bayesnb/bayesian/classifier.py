"""The Bayesian classifier: a posterior over every parameter, and predictions averaged over it."""

from functools import partial
from typing import Any

import numpy as np

from bayesnb import accelerator, limits
from bayesnb.arrays import Floats
from bayesnb.base import GenerativeClassifier, by_partition
from bayesnb.bayesian.block import Block
from bayesnb.bayesian.closed_form import NormalInverseWishart, require_rows_for_jeffreys
from bayesnb.bayesian.posterior import Posterior
from bayesnb.bayesian.prior_draws import draw_prior
from bayesnb.bayesian.priors import Conjugate, Hierarchical, Jeffreys, as_prior
from bayesnb.bayesian.tails import with_chosen_tails
from bayesnb.decisions import quantiles, require_probability
from bayesnb.diagnostics import Diagnosis
from bayesnb.errors import SamplingWarning, require_choice, require_count, warn
from bayesnb.families import family_of
from bayesnb.families.elliptical import Elliptical
from bayesnb.families.gaussian import Gaussian
from bayesnb.families.interface import ConjugateFamily, Tokenizer
from bayesnb.labels import Labels, fixed_class_weights
from bayesnb.predictive import Predictor, Scores
from bayesnb.summary import Summary
from bayesnb.table import Name, Table

LARGE_MONTE_CARLO_ERROR = 0.05


class BayesianClassifier(GenerativeClassifier):
    """p(k | x, data), with priors on the class weights and on every parameter of the class densities.

    Parameters
    ----------
    family, covariance, class_prior, tokenizer
        As in ``PlugInClassifier``. Under the hierarchical prior and a full covariance, ``family="auto"`` gives
        numeric columns Student-t tails if a small table calls for them; ``families_`` shows the choice.
    prior : "hierarchical", "independent", "conjugate", "jeffreys", or the dataclass of that name
    predictive : "mean" or "joint"
        Average each draw's class probabilities, or average the joint densities and then normalise.
    chains, draws : int
        The posterior holds ``chains * draws`` draws. If they fail the diagnostics, NUTS runs longer and thins.
    warmup : int or None
        ``None`` takes what the model needs: 150 iterations, or 300 with hyperparameters or heavy tails.
    random_state : int, Generator or None
    progress : bool or None
        ``None`` shows a progress bar on a terminal only.
    device : "auto", "cpu" or "gpu"
        ``"auto"`` uses a GPU, if JAX has one, for jobs large enough to gain from it.

    Examples
    --------
    >>> X = [[0, 0], [1, 2], [2, 1], [1, 0], [3, 3], [4, 5], [5, 3], [2, 4], [4, 2], [6, 6]]
    >>> model = BayesianClassifier(prior="conjugate", random_state=0).fit(X, list("aaaabbbbbb"))
    >>> lower, upper = model.predict_interval([[2, 2]])[0, 0]
    >>> bool(lower < 0.3 and upper > 0.7)  # Ten rows leave this point's class in real doubt.
    True
    """

    def __init__(
        self,
        *,
        family: Any = "auto",
        covariance: str = "full",
        class_prior: Any = None,
        prior: Any = "hierarchical",
        predictive: str = "mean",
        chains: int = 4,
        warmup: int | None = None,
        draws: int = 1000,
        random_state: Any = None,
        progress: bool | None = None,
        device: str = "auto",
        tokenizer: Tokenizer = None,
    ) -> None:
        self.family = family
        self.covariance = covariance
        self.class_prior = class_prior
        self.prior = prior
        self.predictive = predictive
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.progress = progress
        self.device = device
        self.tokenizer = tokenizer

    def _check_settings(self) -> None:
        super()._check_settings()
        as_prior(self.prior)
        require_choice("predictive", self.predictive, ["mean", "joint"])
        require_choice("device", self.device, ["auto", "cpu", "gpu"])
        require_count("chains", self.chains, 1)
        require_count("draws", self.draws, 2)
        if self.warmup is not None:
            require_count("warmup", self.warmup, 0)
        if not isinstance(self.random_state, np.random.Generator | np.random.RandomState | None):
            require_count("random_state", self.random_state, 0)

    @property
    def _predictive(self) -> str:
        require_choice("predictive", self.predictive, ["mean", "joint"])
        return self.predictive

    def _with_rows(self, summary: Summary, table: Table, labels: Labels) -> Summary:
        if not isinstance(as_prior(self.prior), Hierarchical) or self.covariance != "full":
            return summary
        return summary.map(partial(with_chosen_tails, family=self.family, table=table, labels=labels))

    def _learn(self, summary: Summary, dropped: tuple[Name, ...], names: tuple[Name, ...]) -> Posterior:
        prior, shape, draws = as_prior(self.prior), (int(self.chains), int(self.draws)), self.chains * self.draws
        fixed = fixed_class_weights(self.class_prior, summary.classes)
        state = self.random_state
        rng = np.random.default_rng(state.randint(1 << 31) if isinstance(state, np.random.RandomState) else state)
        concentration = summary.counts + prior.class_concentration
        drawn = rng.dirichlet(concentration, draws) if fixed is None else fixed[None]
        exact = concentration / concentration.sum() if fixed is None else fixed
        # Sampled blocks come last, so that the diagnosis that stops NUTS is that of the finished posterior.
        blocks = sorted(summary.blocks, key=lambda block: isinstance(block, Gaussian))
        families = tuple((family_of(block), block.columns) for block in blocks)
        posterior = Posterior(families, dropped, summary.classes, prior, shape, drawn, exact, ())

        for family, seed in zip(blocks, rng.integers(1 << 62, size=len(families)).tolist(), strict=True):
            if isinstance(family, ConjugateFamily):
                posterior = posterior.with_part(family.posterior(prior.strength, draws, seed))
                continue
            assert isinstance(family, Gaussian)
            units = prior.units(family.columns, names, *family.units)
            posterior = self._with_block(posterior, Block(family, summary.classes, summary.counts, prior, *units), seed)
        if posterior.sampled and not posterior.diagnosis.ok:
            warn(f"Sampling diagnostics failed. {' '.join(posterior.diagnosis.advice)}", SamplingWarning)
        return posterior

    def _with_block(self, posterior: Posterior, block: Block, seed: int) -> Posterior:
        """The posterior with one more continuous block: in closed form if it has one, and otherwise by NUTS."""
        d, draws, prior = len(block.centre), self.chains * self.draws, block.prior
        entries = len(block.classes) * d * (d if block.correlated else 4)
        remedy = "Use covariance='diagonal' (--covariance diagonal), or fewer draws."
        limits.require_memory(2 * draws * entries, f"{draws:,} draws of the class covariances", remedy)
        if block.rows is None and (isinstance(prior, Jeffreys) or (isinstance(prior, Conjugate) and prior.exact)):
            return posterior.with_part(NormalInverseWishart.of(block, draws, seed))
        if isinstance(prior, Jeffreys):
            require_rows_for_jeffreys(block)
        if block.correlated:
            limits.require_columns(d, limits.SAMPLED_CORRELATED_COLUMNS, f"NUTS with a {self.covariance} covariance")

        from bayesnb.bayesian import nuts  # Loads JAX.

        device = accelerator.for_sampling(self.device, self.chains, entries)
        effort = nuts.Effort(*posterior.shape, self.warmup, self.progress, device)
        return nuts.sample(block, effort, seed, posterior.with_part)

    @property
    def _posterior(self) -> Posterior:
        fit = self._fit
        assert isinstance(fit, Posterior)
        return fit

    @property
    def idata_(self) -> Any:
        """The draws as an ArviZ ``DataTree``, in the user's units."""
        from bayesnb.bayesian.inference_data import inference_data

        return inference_data(self._posterior, self.continuous_columns_)

    def diagnose(self) -> Diagnosis:
        """Whether sampling worked: ``ok``, the figures behind it, and ``advice`` in plain words."""
        return self._posterior.diagnosis

    def _prior_densities(self, draws: int, rng: np.random.Generator) -> list[Elliptical]:
        """Draws from the prior of each continuous block; none if the prior is improper."""
        training, posterior = self._trained, self._posterior
        observed = {
            column: units
            for block in training.summary.blocks
            if isinstance(block, Gaussian)
            for column, *units in zip(block.columns, *block.units, strict=True)
        }
        densities = []
        for family, columns in posterior.families:
            if columns[0] in observed:
                units = posterior.prior.units(
                    columns, training.layout.names, *np.array([observed[c] for c in columns]).T
                )
                shape: dict[str, Any] = {
                    "classes": len(self.classes_),
                    "form": training.options.covariance,
                    "draws": draws,
                }
                densities.append(
                    draw_prior(posterior.prior, columns, units, heavy_tails=family == "student_t", rng=rng, **shape)
                )
        return [density for density in densities if density is not None]

    def _probabilities(self, table: Table, predictor: Predictor, log: bool) -> Floats:
        if self._predictive == "mean":
            on_device = None if log else accelerator.probabilities(self.device, predictor, table)
            return super()._probabilities(table, predictor, log) if on_device is None else on_device

        def with_error(scores: Scores) -> Floats:
            return np.stack([scores.log_probability("joint"), scores.monte_carlo_error("joint")], axis=-1)

        log_probability, error = np.moveaxis(predictor.stack(table, with_error), -1, 0)
        if (unsteady := error.max(axis=1) > LARGE_MONTE_CARLO_ERROR).any():
            warn(
                f"The joint predictive has Monte Carlo error over {LARGE_MONTE_CARLO_ERROR} in {unsteady.sum():,} of "
                f"{len(table):,} rows, at most {error.max():.2f}: a few draws dominate it. Use predictive='mean', "
                "more draws, or prior='conjugate', under which it is exact.",
                SamplingWarning,
            )
        return log_probability.copy() if log else np.exp(log_probability)

    def predict_proba_draws(self, X: Any, *, class_prior: Any = None) -> Floats:
        """(draws, rows, classes): the class probabilities under each draw."""
        table, predictor, draws = self._table(X), self._predictor(class_prior), int(np.prod(self._posterior.shape))
        numbers = 2 * draws * len(table) * len(self.classes_)
        limits.require_memory(
            numbers, "Every draw for every row", "Pass fewer rows at a time, or use predict_interval."
        )
        probabilities = predictor.stack(table, lambda scores: scores.draw_probabilities).transpose(2, 0, 1)
        return probabilities if len(probabilities) == draws else probabilities.repeat(draws, axis=0)

    @by_partition
    def predict_interval(self, X: Any, prob: float = 0.9, *, class_prior: Any = None) -> Floats:
        """(rows, classes, 2): the central credible interval, of mass ``prob``, of each class probability."""
        require_probability("prob", prob, closed=False)
        bounds = partial(quantiles, levels=[(1 - prob) / 2, (1 + prob) / 2])
        return self._predictor(class_prior).stack(self._table(X), bounds)
