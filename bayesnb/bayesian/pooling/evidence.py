"""Each view's evidence about the training rows, when each is held out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from bayesnb.bayesian.pooling.folds import FoldedRows
from bayesnb.bayesian.pooling.held_out_blocks import block_names, held_out_blocks
from bayesnb.bayesian.pooling.held_out_views import ViewLearner
from bayesnb.bayesian.pooling.trust import log_odds_of_shapes
from bayesnb.core.arrays import Floats
from bayesnb.model.fitted import FittedModel
from bayesnb.model.layout import Layout
from bayesnb.model.sample import Sample


@dataclass(frozen=True)
class HeldOutEvidence:
    """The log densities (rows, K) of the ``folded`` rows, by the name of each view. Each is found when first needed."""

    model: FittedModel
    layout: Layout  # Without the columns that the fit left out, which new rows need not have.
    folded: FoldedRows

    @classmethod
    def of(cls, model: FittedModel, sample: Sample) -> "HeldOutEvidence":
        layout = layout_in_use(model)
        return cls(model, layout, FoldedRows.of(sample, layout, model.classes, model.summary.counts))

    @cached_property
    def of_blocks(self) -> dict[str, Floats]:
        return dict(zip(block_names(self.model), held_out_blocks(self.model, self.folded), strict=True))

    @cached_property
    def of_all(self) -> dict[str, Floats]:
        return self.of_blocks | self.learner.held_out()

    @cached_property
    def unlabelled(self) -> Sample | None:
        reserve = self.model.summary.unlabelled
        return reserve and reserve.thinned()

    @cached_property
    def odds_of_gaussian(self) -> float:
        """The log odds, by the shapes of the labelled rows' columns, that the stated model is simply right."""
        once = self.folded.distinct
        columns = {name: values[once] for name, values in self.folded.columns.items()}
        return log_odds_of_shapes(self.layout, columns, self.folded.codes[once])

    @cached_property
    def learner(self) -> ViewLearner:
        may_be_gaussian = bool(self.unlabelled) and self.odds_of_gaussian > 0
        return ViewLearner.of(self.folded, self.layout, self.unlabelled, may_be_gaussian)

    def log_probability(self, weights: dict[str, float] | None = None, shares: Floats | None = None) -> Floats:
        """(rows, K): under the views' ``weights``, or the stated model alone; and the model's class ``shares``, or
        those given. The weight of a view that is no longer made, as in an old file, goes to the others."""
        if weights is None:
            weighed = list(self.of_blocks.values())
        else:
            made = {name: weight for name, weight in weights.items() if name in self.of_all}
            scale = sum(weights.values()) / sum(made.values())
            weighed = [scale * weight * self.of_all[name] for name, weight in made.items()]
        with np.errstate(divide="ignore"):
            log_shares = np.log(self.model.stated().weights("joint") if shares is None else shares)
        return log_softmax(sum(weighed, np.tile(log_shares, (len(self.folded.codes), 1))), axis=1)


def layout_in_use(model: FittedModel) -> Layout:
    return replace(model.layout, blocks=model.fit.families)
