"""What every covariance form provides."""

from collections.abc import Callable
from dataclasses import dataclass

from bayesnb.core.records import saved
from bayesnb.families.continuous.directions import Directions
from bayesnb.families.continuous.moments import Moments
from bayesnb.families.continuous.rows import Rows


@saved("Form")
@dataclass(frozen=True)
class Form:
    """``tied``: all classes have one covariance. ``correlated``: it has entries off its diagonal."""

    name: str
    description: str
    tied: bool = False
    correlated: bool = True

    @property
    def find_directions(self) -> Callable[[Rows, Moments, float, int], Directions] | None:
        """If the classes have a covariance matrix along other directions than the columns: what finds them, from
        standardised rows, their moments, the number of distinct cases behind them, and the most directions wanted."""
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
